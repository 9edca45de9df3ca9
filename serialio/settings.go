package serialio

import "time"

// Settings describes one serial port: where it is, how to read it and what to
// publish.
type Settings struct {
	Name string `config:"name"`
	// Profile names the file whose keys have been merged into these.
	Profile string `config:"profile"`
	// Port is a path, a glob or a network address. USB is "vendor:product" or
	// "vendor:product:serial". Exactly one of them is set.
	Port string `config:"port,path"`
	USB  string `config:"usb"`
	// Baud and Line default to what is usual for the format.
	Baud        int           `config:"baud"`
	Line        string        `config:"line,fold"`
	RS485       bool          `config:"rs485"`
	DTR         *bool         `config:"dtr"`
	RTS         *bool         `config:"rts"`
	IdleTimeout time.Duration `config:"idle_timeout,never"`

	Format        string   `config:"format,fold"`
	MaxLength     int64    `config:"max_length,size"`
	Terminator    string   `config:"terminator,verbatim"`
	DropFirstLine bool     `config:"drop_first_line"`
	Columns       []string `config:"columns"`
	Separator     string   `config:"separator,verbatim"`
	DecimalComma  bool     `config:"decimal_comma"`
	Pattern       string   `config:"pattern,verbatim"`
	Sentences     []string `config:"sentences"`
	Checksum      string   `config:"checksum,fold"`

	// These lay out binary frames.
	Header        string       `config:"header"`
	Trailer       string       `config:"trailer"`
	Length        int          `config:"length"`
	LengthAt      *int         `config:"length_at"`
	LengthType    string       `config:"length_type,fold"`
	LengthExtra   int          `config:"length_extra"`
	ByteOrder     string       `config:"byte_order,fold"`
	ChecksumFrom  int          `config:"checksum_from"`
	ChecksumOrder string       `config:"checksum_order,fold"`
	Values        []FrameValue `config:"value"`

	// These are for a device that must be asked.
	Poll            string        `config:"poll,verbatim"`
	PollHex         string        `config:"poll_hex"`
	PollInterval    time.Duration `config:"poll_interval,never"`
	ResponseTimeout time.Duration `config:"response_timeout"`
	WakeUp          bool          `config:"wake_up"`
	MaxBaud         int           `config:"max_baud"`

	Topic  string `config:"topic,node"`
	QoS    int    `config:"qos"`
	Retain bool   `config:"retain"`
	// Timestamp, if nil, stamps only what is a JSON object anyway.
	Timestamp   *bool         `config:"timestamp"`
	SplitFields bool          `config:"split_fields"`
	OnChange    bool          `config:"on_change"`
	Heartbeat   time.Duration `config:"heartbeat"`
	Fields      []Field       `config:"field"`
	// AvailabilityTopic carries a retained "online" or "offline". Empty turns it off.
	AvailabilityTopic *string `config:"availability_topic,node"`

	CommandTopic   string        `config:"command_topic,node"`
	CommandEnding  *string       `config:"command_ending,verbatim"`
	CommandTimeout time.Duration `config:"command_timeout,never"`

	// The rest is for Modbus, and MaxBackoff also for any device on a network.
	FrameGap   time.Duration `config:"frame_gap"`
	MaxBackoff time.Duration `config:"max_backoff"`
	Devices    []Device      `config:"device"`
}

// Field adjusts one value of each reading.
type Field struct {
	// Name is what the device calls it; a.b is b inside the JSON object a.
	Name     string   `config:"name"`
	Rename   string   `config:"rename"`
	Scale    *float64 `config:"scale"`
	Offset   float64  `config:"offset"`
	Unit     string   `config:"unit"`
	Deadband *float64 `config:"deadband"`
	// Invalid lists the numbers by which the device means "no value".
	Invalid  []float64 `config:"invalid"`
	Text     bool      `config:"text"`
	Number   bool      `config:"number"`
	Required bool      `config:"required"`
	Drop     bool      `config:"drop"`
}

// FrameValue is one value in a binary frame.
type FrameValue struct {
	Name string `config:"name"`
	// At counts from the first byte of the header.
	At        *int      `config:"at"`
	Type      string    `config:"type,fold"`
	ByteOrder string    `config:"byte_order,fold"`
	Bit       *int      `config:"bit"`
	Invalid   []float64 `config:"invalid"`
	Scale     *float64  `config:"scale"`
	Offset    float64   `config:"offset"`
	Unit      string    `config:"unit"`
}

// Device is one Modbus unit.
type Device struct {
	Name      string        `config:"name"`
	Profile   string        `config:"profile"`
	UnitID    *int          `config:"unit_id"`
	Interval  time.Duration `config:"interval"`
	Topic     string        `config:"topic,node"`
	WordOrder string        `config:"word_order,fold"`
	// ResponseTimeout, if set, replaces the port's.
	ResponseTimeout time.Duration `config:"response_timeout"`
	// ConnectDelay is the quiet that it needs on a new network connection.
	ConnectDelay time.Duration `config:"connect_delay"`
	// MaxGap is how many unlisted addresses one request may span.
	MaxGap       int `config:"max_gap"`
	MaxRegisters int `config:"max_registers"`
	// WriteMultiple is for units that lack functions 5 and 6.
	WriteMultiple bool    `config:"write_multiple"`
	Points        []Point `config:"point"`
}

// Point is one value in a Device's register map. It is placed either by Table
// and Address, which counts from 0, or by Register, as in 40001.
type Point struct {
	Name      string `config:"name"`
	Table     string `config:"table,fold"`
	Address   *int   `config:"address"`
	Register  *int   `config:"register"`
	Type      string `config:"type,fold"`
	WordOrder string `config:"word_order,fold"`
	Bit       *int   `config:"bit"`
	Length    int    `config:"length"`
	// Models, if set, lists the SunSpec models that have the point. Its addresses
	// then count from the model's id.
	Models []int `config:"model"`
	// Invalid lists the numbers by which the device means "no value", before scaling.
	Invalid []float64 `config:"invalid"`
	// ScaleAddress or ScaleRegister is where the power of ten to multiply by is held.
	ScaleAddress  *int     `config:"scale_address"`
	ScaleRegister *int     `config:"scale_register"`
	Scale         *float64 `config:"scale"`
	Offset        float64  `config:"offset"`
	Unit          string   `config:"unit"`
	Deadband      *float64 `config:"deadband"`
	Writable      bool     `config:"writable"`
	WriteOnly     bool     `config:"write_only"`
	Min           *float64 `config:"min"`
	Max           *float64 `config:"max"`
}

// SetDefaults fills in the defaults that depend on no other key.
func (s *Settings) SetDefaults() {
	s.Format = "lines"
	s.MaxLength = 16 << 10
	s.QoS = 1
	s.CommandTimeout = 5 * time.Second
	s.MaxBackoff = 30 * time.Second
}

// SetDefaults fills in the defaults that depend on no other key.
func (d *Device) SetDefaults() {
	d.Interval = 10 * time.Second
	d.WordOrder = "abcd"
	d.MaxRegisters = 125
}
