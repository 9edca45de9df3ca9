package cloud

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

// Azure IoT Hub has one fixed topic for each direction, which ends in a
// URL-encoded list of properties. The topic that the rules deal in travels as
// one of those.
const (
	hubTopicProperty = "topic"
	hubJSON          = "application/json"
	// hubDefaultTopic stands for the topic of a cloud-to-device message that names none.
	hubDefaultTopic = "devicebound"
	// hubTokenLife is long because the hub disconnects when a token expires.
	hubTokenLife = 24 * time.Hour
)

// Login returns what to send as user name and password, given the configured ones.
func (p *Preset) Login(host, user, secret string, now time.Time) (_, password string, err error) {
	if !p.hub {
		return user, secret, nil
	}
	password, err = hubPassword(secret, host+"/devices/"+p.ClientID, now.Add(hubTokenLife))
	return cmp.Or(user, host+"/"+p.ClientID+"/?api-version=2021-04-12"), password, err
}

// hubPassword signs a token with the device's key. A ready-made token, or no
// secret at all, is returned as it is.
func hubPassword(secret, resource string, expiry time.Time) (string, error) {
	if secret == "" || strings.HasPrefix(secret, "SharedAccessSignature ") {
		return secret, nil
	}
	key, err := base64.StdEncoding.DecodeString(strings.TrimSpace(secret))
	if err != nil {
		return "", errors.New("the password is not a device key; use the base64 text after SharedAccessKey= in the device's connection string")
	}
	sr, se := hubEscape(resource), strconv.FormatInt(expiry.Unix(), 10)
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(sr + "\n" + se))
	return "SharedAccessSignature sr=" + sr + "&sig=" + hubEscape(base64.StdEncoding.EncodeToString(mac.Sum(nil))) + "&se=" + se, nil
}

// hubEscape writes a space as %20, since a topic cannot hold "+".
func hubEscape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// WireTopic returns the topic to publish under, for what the rules call name.
func (p *Preset) WireTopic(name string, encoded, payload []byte) string {
	if !p.hub {
		return name
	}
	bag := []string{hubTopicProperty + "=" + hubEscape(name)}
	properties, _ := mqtt.ParseProperties(encoded) // the broker has checked them
	// The hub routes by body, and stores JSON as JSON, only if both are said.
	if cmp.Or(properties.ContentType, hubJSON) == hubJSON && telemetry.JSONValue(payload) != nil {
		properties.ContentType, properties.PayloadIsUTF8 = hubJSON, true
	}
	if properties.ContentType != "" {
		bag = append(bag, "%24.ct="+hubEscape(properties.ContentType))
	}
	if properties.PayloadIsUTF8 {
		bag = append(bag, "%24.ce=utf-8")
	}
	for _, user := range properties.User {
		if user.Key != hubTopicProperty && user.Key != "" && !strings.HasPrefix(user.Key, "$") {
			bag = append(bag, hubEscape(user.Key)+"="+hubEscape(user.Value))
		}
	}
	return "devices/" + p.ClientID + "/messages/events/" + strings.Join(bag, "&")
}

func (p *Preset) hubInbox() string { return "devices/" + p.ClientID + "/messages/devicebound/" }

// WireFilter returns what to subscribe to, for an inbound route's filter.
func (p *Preset) WireFilter(filter string) string {
	if !p.hub {
		return filter
	}
	return p.hubInbox() + "#"
}

// FromWire returns an inbound message's topic, as the rules know it, and its properties.
func (p *Preset) FromWire(wireTopic string, encoded []byte) (string, []byte) {
	bag, ok := strings.CutPrefix(wireTopic, p.hubInbox())
	if !ok || !p.hub {
		return wireTopic, encoded
	}
	var name string
	var properties mqtt.Properties
	for pair := range strings.SplitSeq(bag, "&") {
		key, value, _ := strings.Cut(pair, "=")
		switch key, value = hubUnescape(key), hubUnescape(value); {
		case key == hubTopicProperty:
			name = value
		case key == "$.ct":
			properties.ContentType = value
		case key != "" && !strings.HasPrefix(key, "$"):
			properties.User = append(properties.User, mqtt.UserProperty{Key: key, Value: value})
		}
	}
	encoded = properties.Append(nil)
	if _, err := mqtt.ParseProperties(encoded); err != nil {
		encoded = nil // unescaping has made text that MQTT forbids
	}
	return cmp.Or(name, hubDefaultTopic), encoded
}

func hubUnescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}
