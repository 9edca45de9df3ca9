package modbus

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A SunSpec device has a marker at one of these addresses, and then its models:
// each an id, a length and that many registers.
var sunSpecBases = [...]int{40000, 0, 50000}

const (
	sunSpecMarker = "SunS"
	sunSpecEnd    = 0xFFFF
	modelsMax     = 64
	// headerRegisters is the size of the marker, and of a model's id and length.
	headerRegisters = 2
)

var (
	errNoSunSpec    = errors.New("it has no SunSpec marker at 40000, 0 or 50000; turn SunSpec on in the device, and check unit_id")
	errNoKnownModel = errors.New("none of its SunSpec models is in the profile")
	errModelsMoved  = errors.New("its SunSpec models have moved, and are looked for again")
)

// Model is one block of a SunSpec device's registers.
type Model struct {
	ID int
	// Address is that of its id, and Count includes the id and the length.
	Address, Count int
}

func sunSpecHeader(address int) Span { return Span{HoldingRegisters, address, headerRegisters} }

// SunSpec finds a unit's models.
type SunSpec struct {
	Transport Transport
	Unit      byte
	Timeout   time.Duration
}

func (s SunSpec) read(ctx context.Context, span Span) ([]byte, error) {
	return s.Transport.Exchange(ctx, s.Unit, ReadRequest(span, s.Timeout))
}

// Identify returns the unit's models, and the maker and product that it names.
func (s SunSpec) Identify(ctx context.Context) (models []Model, name string, err error) {
	const commonModel, nameRegisters = 1, 16
	s.Transport.Expect(s.Unit, []Span{sunSpecHeader(sunSpecBases[0]), {HoldingRegisters, sunSpecBases[0], 2 * nameRegisters}})
	if models, err = s.models(ctx, new(0)); err != nil || len(models) == 0 || models[0].ID != commonModel {
		return models, "", err
	}
	names := Span{HoldingRegisters, min(models[0].Address+headerRegisters, 1<<16-2*nameRegisters), 2 * nameRegisters}
	if data, err := s.read(ctx, names); err == nil {
		name = textIn(data[:2*nameRegisters]) + " " + textIn(data[2*nameRegisters:])
	}
	return models, name, nil
}

// models starts at the base with the index *base. Some devices ignore a read that
// they dislike, so a silence moves that on for the next try.
func (s SunSpec) models(ctx context.Context, base *int) ([]Model, error) {
	for range sunSpecBases {
		address := sunSpecBases[*base]
		data, err := s.read(ctx, sunSpecHeader(address))
		if err == nil && string(data) == sunSpecMarker {
			return s.walk(ctx, address+headerRegisters)
		}
		if !IsWireError(err) && !errors.As(err, &NotSent{}) {
			*base = (*base + 1) % len(sunSpecBases)
		}
		if err != nil && !IsRefusal(err) {
			return nil, fmt.Errorf("looking for SunSpec: %w", err)
		}
	}
	return nil, errNoSunSpec
}

// walk goes by the lengths that the device reports, which differ from the standard's.
func (s SunSpec) walk(ctx context.Context, address int) (models []Model, err error) {
	const illegalAddress Exception = 2
	for len(models) < modelsMax && address+headerRegisters <= 1<<16 {
		data, err := s.read(ctx, sunSpecHeader(address))
		if errors.Is(err, illegalAddress) { // Not every device marks the end.
			break
		} else if err != nil {
			return nil, fmt.Errorf("listing SunSpec models: %w", err)
		}
		m := Model{int(binary.BigEndian.Uint16(data)), address, headerRegisters + int(binary.BigEndian.Uint16(data[2:]))}
		if address += m.Count; m.ID == sunSpecEnd || m.ID == 0 || address > 1<<16 {
			break
		}
		models = append(models, m)
	}
	return models, nil
}

func (u *Unit) hasModels() bool {
	return slices.ContainsFunc(u.Points, func(p Point) bool { return p.Models != nil })
}

func (p *Poller) findModels(ctx context.Context, u *unitState) error {
	if u.placed != nil {
		return nil
	}
	models, err := SunSpec{p.transport, u.ID, u.Timeout}.models(ctx, &u.base)
	if err != nil {
		return err
	}
	points := placeInModels(u.Points, models)
	if !slices.ContainsFunc(points, func(p Point) bool { return p.marks != 0 }) {
		ids := make([]int, len(models))
		for i, m := range models {
			ids[i] = m.ID
		}
		return fmt.Errorf("%w; it has %v, so add points for one of these", errNoKnownModel, ids)
	}
	p.place(u, points)
	return nil
}

// placeInModels gives the points their addresses. Each model that is read also
// gets a point on its id, which shows at every poll that it is still there.
func placeInModels(points []Point, models []Model) []Point {
	placed := slices.DeleteFunc(slices.Clone(points), func(p Point) bool { return p.Models != nil })
	for _, m := range models {
		own := slices.DeleteFunc(slices.Clone(points), func(p Point) bool {
			return !slices.Contains(p.Models, m.ID) || p.Extent().end() > m.Count
		})
		if len(own) == 0 {
			continue
		}
		prefix := freePrefix(m, own, placed)
		placed = append(placed, Point{Table: HoldingRegisters, Address: m.Address, Count: 1, Scale: 1, marks: m.ID})
		for _, p := range own {
			p.Name, p.Address = prefix+p.Name, m.Address+p.Address
			if p.ScaleAddress != nil {
				p.ScaleAddress = new(m.Address + *p.ScaleAddress)
			}
			placed = append(placed, p)
		}
	}
	return placed
}

// freePrefix keeps a meter's names apart from those of the inverter before it.
func freePrefix(m Model, own, placed []Point) (prefix string) {
	kind := "model"
	switch m.ID / 100 {
	case 1:
		kind = "inverter"
	case 2:
		kind = "meter"
	}
	taken := func(p Point) bool {
		return slices.ContainsFunc(placed, func(other Point) bool { return other.Name == prefix+p.Name })
	}
	for n := 1; slices.ContainsFunc(own, taken); n++ {
		if prefix = kind + "_"; n > 1 {
			prefix = fmt.Sprintf("%s%d_", kind, n)
		}
	}
	return prefix
}
