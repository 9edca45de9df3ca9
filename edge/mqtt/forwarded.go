package mqtt

// Properties is the readable form of [Publish.Properties]: what a publisher
// says about a message to its subscribers.
type Properties struct {
	PayloadIsUTF8   bool
	ContentType     string
	ResponseTopic   string
	CorrelationData []byte // nil if absent
	User            []UserProperty
}

// UserProperty is a pair of strings. Keys may repeat, and order matters.
type UserProperty struct {
	Key, Value string
}

// ParseProperties checks and reads the Properties field of a [Publish].
// CorrelationData points into encoded.
func ParseProperties(encoded []byte) (Properties, error) {
	var p Properties
	r := reader{rest: encoded}
	r.eachProperty(forwardedProperties, func(prop property) {
		switch prop.id {
		case propPayloadFormat:
			p.PayloadIsUTF8 = prop.number == 1
		case propContentType:
			p.ContentType = string(prop.data)
		case propResponseTopic:
			p.ResponseTopic = string(prop.data)
		case propCorrelationData:
			p.CorrelationData = prop.data
		default:
			p.User = append(p.User, UserProperty{string(prop.key), string(prop.data)})
		}
	})
	return p, r.finish()
}

// Append appends p in the form of [Publish.Properties].
func (p *Properties) Append(dst []byte) []byte {
	dst = appendNumber(dst, propPayloadFormat, bit(p.PayloadIsUTF8, 1))
	dst = appendText(dst, propContentType, p.ContentType)
	dst = appendText(dst, propResponseTopic, p.ResponseTopic)
	if p.CorrelationData != nil {
		dst = appendField(append(dst, byte(propCorrelationData)), p.CorrelationData)
	}
	for _, user := range p.User {
		dst = AppendUserProperty(dst, user.Key, user.Value)
	}
	return dst
}

// AppendUserProperty adds a user property to the Properties field of a [Publish].
func AppendUserProperty(props []byte, key, value string) []byte {
	return appendField(appendField(append(props, byte(propUser)), key), value)
}
