package history

import "encoding/binary"

const chunkLen = 4096

// An array grows by chunks, so that it never holds two copies of itself and its elements never move.
type array[T any] struct {
	// A pointer to an array would be checked for nil by loading from it: one more cache miss.
	chunks [][]T
	len    uint32
}

func (a *array[T]) at(i uint32) *T { return &a.chunks[i/chunkLen][i%chunkLen] }

func (a *array[T]) push(value T) (position uint32) {
	if a.len == uint32(len(a.chunks))*chunkLen {
		if a.len == 1<<31 {
			panic("history: the map is full") // At 256 GB; a ref has no room for more.
		}
		a.chunks = append(a.chunks, make([]T, chunkLen))
	}
	*a.at(a.len) = value
	a.len++
	return a.len - 1
}

func (a *array[T]) truncate(length uint32) {
	used := (length + chunkLen - 1) / chunkLen
	clear(a.chunks[used:])
	a.chunks, a.len = a.chunks[:used], length
}

// A uint48 is an index or count, in six bytes that need no padding.
type uint48 [6]byte

func newUint48(n uint64) (u uint48) {
	binary.LittleEndian.PutUint32(u[:], uint32(n))
	binary.LittleEndian.PutUint16(u[4:], uint16(n>>32))
	return u
}

func (u *uint48) get() uint64 {
	return uint64(binary.LittleEndian.Uint32(u[:])) | uint64(binary.LittleEndian.Uint16(u[4:]))<<32
}
