package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/anchord/anchord/internal/sharedtest"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"anchor-verify": main}) }

func TestScripts(t *testing.T) { sharedtest.RunScripts(t) }
