package homeassistant

const statusTopics = "$SYS/limpet/"

// describeGateway points at the status that the broker publishes anyway. It needs
// no availability, as Home Assistant sees for itself when its broker is gone.
func (s *Site) describeGateway() *document {
	doc := newDocument(s.gatewayID(), "Limpet "+s.NodeID)
	doc.Device.Model = "Limpet"
	doc.Device.Version = s.Version
	doc.put("problem", component{
		Platform: binarySensorPlatform, Name: "Problem", DeviceClass: "problem",
		StateTopic: statusTopics + "alarms", ValueTemplate: "{{ 'ON' if value_json else 'OFF' }}",
	})
	doc.put("alarms", component{
		Platform: sensorPlatform, Name: "Alarms", StateTopic: statusTopics + "alarms",
		ValueTemplate: "{{ (value_json | map(attribute='name') | join(', '))[:255] or 'OK' }}",
	})
	doc.put("disk_free", diskSensor("Disk free", "free_bytes"))
	doc.put("store_used", diskSensor("Store used", "used_bytes"))
	for _, name := range s.Bridges {
		of := func(key string, state string) (topic, template string) {
			return statusTopics + "bridge/" + name, valueTemplate(&Field{Path: []string{key}}, state)
		}
		uplink := component{Platform: binarySensorPlatform, Name: "Uplink " + name, DeviceClass: "connectivity"}
		uplink.StateTopic, uplink.ValueTemplate = of("connected", boolState)
		doc.add(uplink, "uplink", name)

		backlog := component{Platform: sensorPlatform, Name: "Backlog " + name, Unit: "messages", StateClass: measurement}
		backlog.StateTopic, backlog.ValueTemplate = of("spool_messages", numberState)
		doc.add(backlog, "backlog", name)
	}
	return doc
}

// diskSensor counts whole mebibytes, or Home Assistant would record every write, its own too.
func diskSensor(name, key string) component {
	return component{
		Platform: sensorPlatform, Name: name, Category: diagnostic,
		Unit: "MiB", DeviceClass: "data_size", StateClass: measurement,
		StateTopic:    statusTopics + "storage",
		ValueTemplate: valueTemplate(&Field{Path: []string{key}}, "v // 1048576"),
	}
}
