// Package terminal is what the commands show and take on their standard streams: a pipe's messages as lines, the
// progress of transfers, and other people's text made safe to print.
package terminal
