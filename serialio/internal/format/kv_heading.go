package format

import (
	"strings"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

// series are the names of a thing's parts. Each list has a space on both sides of each entry.
var series = [...]string{" w x y z ", " a b c d ", " r g b c ", " red green blue clear ", " roll pitch yaw ", " min max avg mean ", " in out "}

// withHeadings names all of "Accel X: 1, Y: 2, Z: 3 g" after the heading, as it does
// "Accel: X=1 Y=2", and gives them the unit that stands after the last.
func withHeadings(fields []telemetry.Field) []telemetry.Field {
	for i := 0; i+1 < len(fields); i++ {
		if isHeading := fields[i].Kind == telemetry.Null && fields[i].Text == headingMark; isHeading && i+2 < len(fields) && follows(fields[i+1].Name, fields[i+2].Name) {
			fields[i+1].Name = fields[i].Name + " " + fields[i+1].Name
			fields = append(fields[:i], fields[i+1:]...)
		}
		cut := strings.LastIndexByte(fields[i].Name, ' ') + 1
		heading, part, first := fields[i].Name[:cut], fields[i].Name[cut:], i
		for ; heading != "" && i+1 < len(fields) && follows(part, fields[i+1].Name); i++ {
			part = fields[i+1].Name
			fields[i+1].Name = heading + part
		}
		for j := first; j < i; j++ {
			if fields[j].Unit == "" && fields[j].Kind == telemetry.Number {
				fields[j].Unit = fields[i].Unit
			}
		}
	}
	return fields
}

// headingMark is the Text of a null whose key has a colon, and then the next key.
const headingMark = ":"

// follows reports whether next is another part of the same thing: Y after X, L2 after L1.
func follows(name, next string) bool {
	name, next = strings.ToLower(name), strings.ToLower(next)
	for _, list := range series {
		if listed(list, name) && listed(list, next) {
			return name != next
		}
	}
	last := len(name) - 1
	return len(next) == len(name) && last >= 0 && next[:last] == name[:last] && next[last] == name[last]+1 && isDigit(name[last])
}
