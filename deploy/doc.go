// Package deploy has no code of its own. Its tests run the command lines of the
// systemd units and Compose files here, in temporary directories and on loopback.
package deploy
