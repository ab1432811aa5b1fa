package files

import (
	"context"
	"path"
	"regexp"
)

// A receipt says that a sender delivered a file, and holds the name under which it was saved. Only with a receipt is a
// sender told that the folder has a file, so it learns nothing of any other.

const maxReceipts = 1024

var anyReceipt = regexp.MustCompile(`^receipt-[0-9a-f]{64}$`)

func receiptName(key string) string { return stateDir + "/receipt-" + key }

// findDelivered returns the name of the offered file, if its sender has delivered it before and it is still there.
func (f *Folder) findDelivered(ctx context.Context, key string, o Offer) (name string, found bool) {
	saved, err := f.root.ReadFile(receiptName(key))
	if err != nil || !f.holds(ctx, string(saved), o) {
		return "", false
	}
	return string(saved), true
}

// writeReceipt needs the folder's lock. At the limit, the oldest quarter of the receipts go.
func (f *Folder) writeReceipt(key, name string) error {
	count := 0
	if f.list(stateDir, anyReceipt, func(string) { count++ }); count >= maxReceipts {
		receipts := f.oldestFirst(stateDir, anyReceipt)
		for _, old := range receipts[:max(0, len(receipts)-maxReceipts*3/4)] {
			_ = f.root.Remove(path.Join(stateDir, old.Name()))
		}
	}
	f.removeReceipt(key) // so that no link is followed
	return f.root.WriteFile(receiptName(key), []byte(name), 0o666)
}

func (f *Folder) removeReceipt(key string) { _ = f.root.Remove(receiptName(key)) }
