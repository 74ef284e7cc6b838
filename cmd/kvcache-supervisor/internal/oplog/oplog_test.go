package oplog

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"testing"
	"time"
)

func TestOnlyAMasterWithoutTheOldSnapshotIsTrustedWithALog(t *testing.T) {
	for want, flags := range map[bool][][]string{
		true:  {{"enable_oplog", "enable_oplog_snapshot"}},
		false: {nil, {"enable_oplog"}, {"enable_oplog", "enable_oplog_snapshot", "enable_snapshot"}},
	} {
		for _, known := range flags {
			if Supported(known) != want {
				t.Errorf("%v gives %t", known, !want)
			}
		}
	}
}

// The bytes are those of a real member's call, without its description of the type.
func TestARemountIsEncodedAsAMemberWould(t *testing.T) {
	got, err := remountArguments(id{8521327554902004356, 1477941981730813068}, []segment{{
		ID: id{15945946776348959185, 8206904661568098451}, Name: "127.0.0.1:13873", Base: "0x7f6a8b000000", Size: 64 << 20, Endpoint: "127.0.0.1:15389", Protocol: "tcp",
	}})
	const want = "886bc6c601d1a1909b1b624bdd939043c24ec8e4710f3132372e302e302e313a31333837330000008b6a7f00000000000400000000" +
		"0f3132372e302e302e313a313533383903746370008492ae6443d641768cb4b3e366b48214"
	if err != nil || hex.EncodeToString(got) != want {
		t.Errorf("got %x, %v", got, err)
	}
}

func TestAGateRefusesWhatCouldHandOutMemoryWhileWritesWait(t *testing.T) {
	passes := func(g *gate, name string) bool {
		sent, _ := binary.Append(nil, binary.LittleEndian, callHeader{Magic: callMagic, Number: 7, Function: function(name), Body: 3, Attached: 1})
		sent = append(sent, "body"...)
		var passed, answered bytes.Buffer
		from := bytes.NewReader(append(sent, "next"...))
		err := g.passCall(from, &outlet{to: bufio.NewWriter(&passed)}, &outlet{to: bufio.NewWriter(&answered)})
		if err != nil || from.Len() != len("next") || (passed.Len() > 0) == (answered.Len() > 0) {
			t.Fatalf("%d bytes were passed on, %d answered and %d left: %v", passed.Len(), answered.Len(), from.Len(), err)
		}
		return bytes.Equal(passed.Bytes(), sent)
	}
	open, waiting, draining := new(gate), &gate{writesAt: time.Now().Add(time.Hour)}, new(gate)
	draining.draining.Store(true)
	for name, reads := range map[string]bool{"BatchGetReplicaList": true, "PutEnd": true, "BatchPutStart": false, "UpsertStart": false, "MoveStart": false, "AddedLater": false} {
		if !passes(open, name) || passes(waiting, name) != reads || passes(draining, name) != reads {
			t.Errorf("%s is treated wrongly", name)
		}
	}
}

func TestASegmentThatHasGoneIsMountedOnlyForItsKeys(t *testing.T) {
	now := time.Now()
	stays, leaves, empty := segment{ID: id{1}, Name: "stays", Status: "OK"}, segment{ID: id{2}, Name: "leaves", Status: "OK"}, segment{ID: id{3}, Name: "empty", Status: "OK"}
	known := merge(merge(nil, []segment{stays, leaves, empty}, now), []segment{stays}, now)
	used := map[string]float64{"leaves": 1}
	if byClient, err := needed(known, used); err != nil || len(byClient[id{}]) != 2 {
		t.Errorf("got %v, %v", byClient, err)
	}
	if _, err := needed(merge(known, []segment{stays}, now.Add(departedFor+time.Second)), used); err == nil {
		t.Error("keys in an unknown segment are no reason for doubt")
	}
}

func TestWritesWaitUnlessTheLogAccountsForAllMemory(t *testing.T) {
	allocation := func(bytes float64) string {
		return metrics{`segment_allocated_bytes{segment="a"}`: bytes, `segment_allocated_bytes{segment="b"}`: 0}.allocation()
	}
	s := &Store{restored: metrics{`segment_allocated_bytes{segment="a"}`: 100}.allocation()}
	for last, want := range map[Ending]time.Duration{
		{}: transferLifetime, {Allocation: allocation(101)}: transferLifetime,
		{Allocation: allocation(100)}: 0, {Allocation: allocation(100), Wait: time.Second}: time.Second,
	} {
		if got := s.WriteWait(last); got != want {
			t.Errorf("after %+v it waits %s", last, got)
		}
	}
}
