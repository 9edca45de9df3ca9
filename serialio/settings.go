package serialio

import "time"

// Settings describes one serial port: where it is, how to read it and what to
// publish.
type Settings struct {
	Name string `config:"name"`
	// Port is a path or a glob. USB is "vendor:product" or
	// "vendor:product:serial". Exactly one of them is set.
	Port string `config:"port,path"`
	USB  string `config:"usb"`
	// Baud defaults to the rate that is usual for the format.
	Baud        int           `config:"baud"`
	Line        string        `config:"line,fold"`
	RS485       bool          `config:"rs485"`
	DTR         *bool         `config:"dtr"`
	RTS         *bool         `config:"rts"`
	IdleTimeout time.Duration `config:"idle_timeout"`

	Format        string   `config:"format,fold"`
	MaxLength     int64    `config:"max_length,size"`
	Terminator    string   `config:"terminator,verbatim"`
	DropFirstLine bool     `config:"drop_first_line"`
	Columns       []string `config:"columns"`
	Separator     string   `config:"separator,verbatim"`
	DecimalComma  bool     `config:"decimal_comma"`
	Pattern       string   `config:"pattern,verbatim"`
	Sentences     []string `config:"sentences"`

	Topic       string        `config:"topic,node"`
	QoS         int           `config:"qos"`
	Retain      bool          `config:"retain"`
	Timestamp   bool          `config:"timestamp"`
	SplitFields bool          `config:"split_fields"`
	OnChange    bool          `config:"on_change"`
	Heartbeat   time.Duration `config:"heartbeat"`
	Fields      []Field       `config:"field"`
	// AvailabilityTopic carries a retained "online" or "offline". Empty turns it off.
	AvailabilityTopic *string `config:"availability_topic,node"`

	CommandTopic   string        `config:"command_topic,node"`
	CommandEnding  *string       `config:"command_ending,verbatim"`
	CommandTimeout time.Duration `config:"command_timeout"`

	// The rest is for Modbus.
	ResponseTimeout time.Duration `config:"response_timeout"`
	FrameGap        time.Duration `config:"frame_gap"`
	MaxBackoff      time.Duration `config:"max_backoff"`
	Devices         []Device      `config:"device"`
}

// Field adjusts one value of each reading.
type Field struct {
	// Name is what the device calls it; a.b is b inside the JSON object a.
	Name     string   `config:"name"`
	Rename   string   `config:"rename"`
	Scale    *float64 `config:"scale"`
	Offset   float64  `config:"offset"`
	Deadband *float64 `config:"deadband"`
	// Invalid lists the numbers by which the device means "no value".
	Invalid  []float64 `config:"invalid"`
	Text     bool      `config:"text"`
	Number   bool      `config:"number"`
	Required bool      `config:"required"`
	Drop     bool      `config:"drop"`
}

// Device is one unit on a Modbus line.
type Device struct {
	Name      string        `config:"name"`
	UnitID    int           `config:"unit_id"`
	Interval  time.Duration `config:"interval"`
	Topic     string        `config:"topic,node"`
	WordOrder string        `config:"word_order,fold"`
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
	Name      string   `config:"name"`
	Table     string   `config:"table,fold"`
	Address   *int     `config:"address"`
	Register  *int     `config:"register"`
	Type      string   `config:"type,fold"`
	WordOrder string   `config:"word_order,fold"`
	Bit       *int     `config:"bit"`
	Length    int      `config:"length"`
	Scale     *float64 `config:"scale"`
	Offset    float64  `config:"offset"`
	Unit      string   `config:"unit"`
	Deadband  *float64 `config:"deadband"`
	Writable  bool     `config:"writable"`
	WriteOnly bool     `config:"write_only"`
	Min       *float64 `config:"min"`
	Max       *float64 `config:"max"`
}

// SetDefaults fills in the defaults that depend on no other key.
func (s *Settings) SetDefaults() {
	s.Line = "8N1"
	s.Format = "lines"
	s.MaxLength = 16 << 10
	s.QoS = 1
	s.CommandTimeout = 5 * time.Second
	s.ResponseTimeout = 500 * time.Millisecond
	s.MaxBackoff = 30 * time.Second
}

// SetDefaults fills in the defaults that depend on no other key.
func (d *Device) SetDefaults() {
	d.Interval = 10 * time.Second
	d.WordOrder = "abcd"
	d.MaxRegisters = 125
}
