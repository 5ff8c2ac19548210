// Package record holds the encodings that everything on disk shares: batches of records, the
// fields inside a record, file headers and checksums.
//
// What a kind of record means is up to the state machine that writes it. Decoding trusts nothing:
// bad bytes give an error, never a panic or an allocation larger than the input. The package has
// no state.
package record
