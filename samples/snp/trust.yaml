# A throw-away root, for the samples alone. For real hardware write "roots: amd".
snp:
  roots: root.pem
  certs: chain.pem
  crls: root.crl
  policy: policy.yaml
