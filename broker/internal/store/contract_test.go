package store_test

import (
	"testing"
	"testing/synctest"

	"github.com/culvert/culvert/broker/internal/store"
	"github.com/culvert/culvert/broker/internal/store/storetest"
)

func TestMemoryMeetsTheContract(t *testing.T) {
	for name, check := range storetest.Contract {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { check(t, store.NewMemory()) })
		})
	}
}
