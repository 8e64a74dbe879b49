package weirredis

import (
	"reflect"
	"testing"

	"github.com/weir/weir/internal/policy/record"
	"github.com/weir/weir/internal/testkit/storetest"
)

func TestRecordChangesOnlyWithTheVersionOfTheKeys(t *testing.T) {
	storetest.PinFormat(t, format, reflect.TypeFor[record.Record]())
}
