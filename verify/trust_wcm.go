package verify

// WCMTrust is the part of the trust file about WCM evidence.
type WCMTrust struct {
	LeaseKeys  Keys `yaml:"lease_keys"`
	SweepKeys  Keys `yaml:"sweep_keys"`
	BrokerKeys Keys `yaml:"broker_keys"`
}
