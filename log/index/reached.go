package index

import "github.com/anchord/anchord/log/store"

// Reached returns the tree that the index at path had read when it was last
// saved, so that a log can tell that it has gone back. A missing or damaged file
// remembers nothing.
func Reached(path string) (tree store.Tree, ok bool) {
	db, err := format.OpenReadOnly(path)
	if err != nil {
		return tree, false
	}
	defer db.Close()
	var saved head
	ok = saved.read(db.QueryRow) == nil
	return store.Tree{Size: saved.Size, Root: saved.Root}, ok
}
