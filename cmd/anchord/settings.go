package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/anchord/anchord/internal/cli"
	"github.com/anchord/anchord/internal/server"
)

// settings are a log's configuration as one command line gives it.
type settings struct {
	server.Config
	file  string
	flags *pflag.FlagSet
}

// newSettings adds the flags that say which log a command is about.
func newSettings(flags *pflag.FlagSet) *settings {
	s := &settings{Config: server.Defaults(), flags: flags}
	flags.StringVar(&s.Data, "data", s.Data, "the log's data `DIR`")
	flags.StringVar(&s.file, "config", "", "a YAML `FILE` of settings, which the environment and flags override")
	return s
}

// withIdentity adds the flags that go into a new log's key and policy.
func (s *settings) withIdentity() *settings {
	s.flags.StringVar(&s.Listen, "listen", s.Listen, "the `ADDR` to serve on")
	s.flags.StringVar(&s.Origin, "origin", "", "a new log's `NAME` (default: from the public URL, or a random one)")
	s.flags.StringVar(&s.PublicURL, "public-url", "", "the `URL` that the policy file gives verifiers (default: the listen address)")
	s.flags.StringVar(&s.Witnesses, "witnesses", "", "a `POLICY` file of witnesses, or none (default: those that the log had before)")
	return s
}

// load reads the config file and the environment, and puts the flags that were given on top.
func (s *settings) load() (err error) {
	given := map[*pflag.Flag]string{}
	s.flags.VisitAll(func(flag *pflag.Flag) {
		if _, repeatable := flag.Value.(pflag.SliceValue); flag.Changed && !repeatable {
			given[flag] = flag.Value.String()
		}
	})
	if s.Config, err = server.LoadConfig(s.file); err != nil {
		return cli.Usage(err)
	}
	for flag, value := range given {
		if err := flag.Value.Set(value); err != nil {
			return err
		}
	}
	return cli.Usage(s.Check())
}

// run makes a command's RunE of a function that needs the settings loaded.
func (s *settings) run(body func(cmd *cobra.Command, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := s.load(); err != nil {
			return err
		}
		return body(cmd, args)
	}
}
