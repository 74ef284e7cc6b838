package oplog

import (
	"crypto/md5"
	"encoding/binary"
	"fmt"
	"io"
	"strings"
)

// callHeader and replyHeader frame Mooncake's RPC. Both are little-endian.
type callHeader struct {
	Magic, Version, Encoding, Kind   uint8
	Number, Function, Body, Attached uint32
}

type replyHeader struct {
	Magic, Version, Error, Kind uint8
	Number, Body, Attached      uint32
}

const callMagic = 0x15

// code is how Mooncake's RPC library knows a function or a type.
func code(name string) uint32 {
	digest := md5.Sum([]byte(name))
	return binary.BigEndian.Uint32(digest[:])
}

func function(name string) uint32 { return code("mooncake::WrappedMasterService::" + name) }

func functions(names string) map[uint32]bool {
	set := map[uint32]bool{}
	for name := range strings.FieldsSeq(names) {
		set[function(name)] = true
	}
	return set
}

// The library's descriptions of types.
const (
	typeID      = "\xfd\x04\x04\x89\x89\xff"
	typeText    = "\x80\x0c"
	typeSegment = "\xfd" + typeID + typeText + "\x04\x04" + typeText + typeText + typeText + "\xff"
	typeError   = "\xfd\x08" + typeText + "\xff"
	typeRemount = "\xfd\x84" + typeSegment + typeID + "\xff"
)

// arguments builds the body of a call. Lengths take one byte each.
type arguments []byte

// newArguments clears the code's lowest bit, which would announce a description.
func newArguments(kind string) arguments { return binary.LittleEndian.AppendUint32(nil, code(kind)&^1) }

func (a arguments) number(value uint64) arguments { return binary.LittleEndian.AppendUint64(a, value) }
func (a arguments) length(value int) arguments    { return append(a, byte(value)) }
func (a arguments) text(value string) arguments   { return append(a.length(len(value)), value...) }
func (a arguments) id(value id) arguments         { return a.number(value[0]).number(value[1]) }

// refuse answers a call with an error of the application's own. After any other, a client would close
// the connection, and so fail the reads that share it.
func refuse(call callHeader, why string) (replyHeader, []byte) {
	const ownError, firstOwnCode = 0xff, 0x100
	body := arguments(binary.LittleEndian.AppendUint16(newArguments(typeError), firstOwnCode)).text(why)
	return replyHeader{Magic: callMagic, Error: ownError, Number: call.Number, Body: uint32(len(body))}, body
}

// call fails if the master does not understand it. What the master makes of it has to be looked up.
func call(conn io.ReadWriter, name string, body arguments) error {
	message, _ := binary.Append(nil, binary.LittleEndian, callHeader{Magic: callMagic, Function: function(name), Body: uint32(len(body))}) // Its size is fixed.
	if _, err := conn.Write(append(message, body...)); err != nil {
		return err
	}
	var reply replyHeader
	if err := binary.Read(conn, binary.LittleEndian, &reply); err != nil {
		return err
	}
	if reply.Error != 0 {
		return fmt.Errorf("the master answered %s with RPC error %d", name, reply.Error)
	}
	_, err := io.CopyN(io.Discard, conn, int64(reply.Body)+int64(reply.Attached))
	return err
}
