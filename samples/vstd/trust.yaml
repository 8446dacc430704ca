# Sample keys: anyone can sign with them.
hmac_keys: hmac-keys.json
firmware:
  emulated-firmware:
    digests: [f4fc8b8b78ebd8c79aff1636f04ea1a1d1b254c605c9da4cf2b3e4bb24dceb9e]
    withdrawn: [0.9.0]
