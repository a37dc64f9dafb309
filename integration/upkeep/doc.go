// Package upkeep measures what heartbeats and watches cost three real members.
package upkeep
