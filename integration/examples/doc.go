// Package examples tests the programs in examples/ against real daemons.
package examples
