package decision_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/usher-gateway/usher/gateway/observe/decision"
)

// fill sets every field that it can reach, so that the test notices a new field which the format lacks.
func fill(v reflect.Value, random *rand.Rand) {
	switch {
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(0, random.Int64())))
	case v.CanInt():
		v.SetInt(int64(random.IntN(1<<20) - 1<<10))
	case v.CanUint():
		v.SetUint(random.Uint64() >> (64 - v.Type().Bits()))
	case v.Kind() == reflect.Bool:
		v.SetBool(random.IntN(2) == 0)
	case v.Kind() == reflect.String:
		v.SetString(strings.Repeat("ä", random.IntN(100)))
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), random)
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			fill(field, random)
		}
	case v.Kind() == reflect.Slice:
		n := random.IntN(3)
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		fallthrough
	case v.Kind() == reflect.Array:
		for i := range v.Len() {
			fill(v.Index(i), random)
		}
	}
}

func randomRecords(count int) (records []*decision.Record) {
	random := rand.New(rand.NewPCG(1, 2))
	for range count {
		r := new(decision.Record)
		fill(reflect.ValueOf(r).Elem(), random)
		r.Replica, r.Round = "", 0 // These are set when a record is read.
		records = append(records, r)
	}
	return records
}

func TestRecordsComeBackAsTheyWere(t *testing.T) {
	want := randomRecords(200)
	decoded, err := decision.Decode(decision.Encode(want))
	if diff := cmp.Diff(want, decoded, cmpopts.EquateEmpty()); diff != "" || err != nil {
		t.Errorf("%v; from a peer (-want +got):\n%s", err, diff)
	}
	store := decision.NewStore()
	for _, r := range want {
		store.Add(r)
	}
	reused := new(decision.Record)
	for stored := range store.All() {
		stored.ReadInto(reused)
		if diff := cmp.Diff(want[len(want)-1], reused, cmpopts.EquateEmpty()); diff != "" {
			t.Fatalf("from a store (-want +got):\n%s", diff)
		}
		want = want[:len(want)-1]
	}
	if len(want) > 0 {
		t.Errorf("%d records are missing", len(want))
	}
}

func TestDecodeSurvivesBrokenData(t *testing.T) {
	data := decision.Encode(randomRecords(1))
	for i := 1; i < len(data); i++ {
		if _, err := decision.Decode(data[:i]); err == nil {
			t.Fatalf("the first %d of %d bytes decode", i, len(data))
		}
		broken := slices.Clone(data)
		broken[i] = 0xff
		_, _ = decision.Decode(broken) // It must not panic.
	}
}

func TestNoFloodPushesOutAHigherRank(t *testing.T) {
	store := decision.NewStore()
	began := time.Now()
	add := func(count int, r decision.Record) (id uint64) {
		for i := range count {
			r.ID, r.Time, r.Error = 0, time.Now(), fmt.Sprintf("%4000d", i)
			store.Add(&r)
		}
		return r.ID
	}
	refused := add(1, decision.Record{Result: decision.ResultDenied})
	pinned := add(1, decision.Record{Result: decision.ResultChanged})
	store.Pin(map[uint64]decision.Pin{pinned: {Rank: decision.Refused}})
	slow := add(1, decision.Record{Duration: time.Second})
	plain := add(1, decision.Record{})
	kept := func() (found []bool, size int) {
		ids := map[uint64]bool{}
		for stored := range store.All() {
			ids[stored.ID] = true
			size += stored.Size
		}
		return []bool{ids[refused], ids[pinned], ids[slow], ids[plain]}, size
	}

	add(10_000, decision.Record{})
	all, notable := store.Reach()
	if found, _ := kept(); !slices.Equal(found, []bool{true, true, true, false}) || all.Before(began) || notable.After(began) {
		t.Errorf("after plain records, kept: %v; the reach is %v and %v", found, all.Sub(began), notable.Sub(began))
	}
	add(10_000, decision.Record{Duration: time.Second})
	if found, _ := kept(); !slices.Equal(found, []bool{true, true, false, false}) {
		t.Errorf("after slow records, kept: %v", found)
	}
	add(10_000, decision.Record{Result: decision.ResultFailed})
	if _, size := kept(); size > 32<<20 || size < 24<<20 {
		t.Errorf("the records take %d MiB", size>>20)
	}
}

func TestTwoStoresShareNoID(t *testing.T) {
	ids := map[uint64]bool{}
	for _, store := range []*decision.Store{decision.NewStore(), decision.NewStore()} {
		for range 1000 {
			record := new(decision.Record)
			store.Add(record)
			if ids[record.ID] || record.ID >= 1<<53 {
				t.Fatalf("the id %d is given twice, or JavaScript cannot read it exactly", record.ID)
			}
			ids[record.ID] = true
		}
	}
}
