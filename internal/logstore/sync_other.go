//go:build !linux

package logstore

import "os"

func syncData(file *os.File) error { return file.Sync() }
