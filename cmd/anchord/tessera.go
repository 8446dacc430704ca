package main

import (
	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
)

// Tessera greets any store but Amazon's with a warning and a picture. Only serve has a log for its messages.
func init() { klog.SetLogger(logr.Discard()) }
