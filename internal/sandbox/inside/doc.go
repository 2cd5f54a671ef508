// Package inside is the first process of a Linux sandbox. Package sandbox starts this same binary again under the
// name [Name], in new namespaces; this package takes over from an init function, builds the file system, starts the
// command, and stays as process 1 until the command or the parent has gone.
//
// Go initialises packages in the order of their import paths, as soon as their own imports are ready. By importing
// little beyond os, fmt and unix (not net, os/exec, os/signal or path/filepath), this one runs before the costly
// ones, so a sandbox does not pay for them twice.
//
// The two sides talk over a stream socket on descriptor 3:
//
//	parent: plan ...     the [Plan]
//	inside: ok +socket   the listener, if the plan asks for one
//	parent: env ...      the whole environment, if the plan asks for a listener
//	inside: ok           the command has started
//	parent: signal N     for the command
//	parent: interrupt N  for the command and all that it started
//	parent: dial PORT    answered by ok +socket
//
// In place of "ok" the inside may send "error ERRNO TEXT". When the socket closes, everything inside is killed.
package inside
