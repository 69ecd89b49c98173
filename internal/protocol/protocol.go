// Package protocol has the messages between tasks and the records that tasks store. It does no I/O.
//
// Each binary format begins with its version, which is declared beside it. A layout and the JSON messages take theirs
// from the data folder and from the connection.
package protocol
