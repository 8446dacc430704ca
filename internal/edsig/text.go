package edsig

// UnmarshalText reads the key as evidence spells it.
func (k *PublicKey) UnmarshalText(text []byte) error { return decode(k[:], string(text)) }
