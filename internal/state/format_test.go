package state_test

import (
	"reflect"
	"testing"

	"github.com/weir/weir/internal/policy/record"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/testkit/storetest"
)

func TestFileChangesOnlyWithItsVersion(t *testing.T) {
	storetest.PinFormat(t, state.FileName, state.Layout, reflect.TypeFor[record.Record]())
}
