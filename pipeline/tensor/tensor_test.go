package tensor

import (
	"fmt"
	"slices"
	"testing"
)

func TestDataTypesHaveTritonsNumbersNamesAndSizes(t *testing.T) {
	var got string
	for dataType := range BF16 + 2 {
		got += fmt.Sprint(int(dataType), " ", dataType, " ", dataType.Size(), ",")
		if parsed, err := ParseDataType(dataType.String()); (err == nil && parsed == dataType) != dataType.valid() {
			t.Errorf("%s was parsed as %v, %v", dataType, parsed, err)
		}
	}
	const want = "0 INVALID 0,1 BOOL 1,2 UINT8 1,3 UINT16 2,4 UINT32 4,5 UINT64 8,6 INT8 1,7 INT16 2,8 INT32 4,9 INT64 8," +
		"10 FP16 2,11 FP32 4,12 FP64 8,13 BYTES 0,14 BF16 2,15 INVALID 0,"
	if got != want {
		t.Errorf("got %s", got)
	}
}

func TestCount(t *testing.T) {
	for want, shape := range map[int][]int64{1: nil, 24: {2, 3, 4}, 0: {1 << 62, 1 << 62, 0}, 1 << 32: {1 << 16, 1 << 16}} {
		if got, err := Count(shape); got != want || err != nil {
			t.Errorf("%v: got %d, %v", shape, got, err)
		}
	}
	for want, shape := range map[string][]int64{"negative": {0, -1}, "more than": {16, 1<<60 + 2}} {
		_, err := Count(shape)
		expectError(t, err, want)
	}
}

func TestViewChecksTheLength(t *testing.T) {
	for _, c := range []struct {
		dataType   DataType
		data, want string
	}{
		{Int16, "abc", "takes 4 bytes, got 3"},
		{Int16, "abcde", "takes 4 bytes, got 5"},
		{Bytes, "\x01\x00\x00\x00a\x00\x00", "ends after 1 of 2"},
		{Bytes, "\xff\xd8\xff\xe0JFIF", "needs a 4-byte length prefix"},
		{Bytes, "\x00\x00\x00\x00\x00\x00\x00\x00a", "1 bytes are left over"},
	} {
		_, err := View(Wrap([]byte(c.data)), c.dataType, 2)
		expectError(t, err, c.want)
	}
	_, err := New(NewPool(nil), Bytes, 1)
	expectError(t, err, "no fixed size")
}

func TestViewsShareMemoryUntilTheLastIsReleased(t *testing.T) {
	pool := NewPool(nil)
	whole := must(New(pool, Int32, 3, 2))
	flat, lower := must(whole.Reshape(6)), must(whole.Rows(1, 3))
	last, none := must(lower.Rows(1, 2)), must(whole.Rows(3, 3))
	copy(Values[int32](flat), []int32{1, 2, 3, 4, 5, 6})
	if !slices.Equal(Values[int32](last), []int32{5, 6}) || !slices.Equal(lower.Shape, []int64{2, 2}) || lower.Size() != 16 || none.Size() != 0 {
		t.Errorf("the last row is %v, the lower two %v in %d bytes, and none %d bytes", Values[int32](last), lower.Shape, lower.Size(), none.Size())
	}
	_, err := whole.Reshape(5)
	expectError(t, err, "cannot reshape")
	for _, rows := range [][2]int64{{-1, 1}, {2, 1}, {0, 4}} {
		_, err := whole.Rows(rows[0], rows[1])
		expectError(t, err, "outside shape")
	}
	expectPanic(t, "INT32 read as uint8", func() { Values[uint8](whole) })
	for _, holder := range []*Tensor{whole, flat, lower, none, last} {
		if pool.Outstanding() != 1 {
			t.Fatal("the memory went back while it was held")
		}
		holder.Release()
	}
	if pool.Outstanding() != 0 {
		t.Error("the memory did not go back")
	}
}

func TestRowsOfElements(t *testing.T) {
	list := FromElements([]byte("a"), nil, []byte("ccc"), []byte("dd"))
	square := must(View(Wrap(list.Bytes()), Bytes, 2, 2))
	if got := fmt.Sprintf("%q %q", list.Elements(), must(square.Rows(1, 2)).Elements()); got != `["a" "" "ccc" "dd"] ["ccc" "dd"]` {
		t.Errorf("got %s", got)
	}
}
