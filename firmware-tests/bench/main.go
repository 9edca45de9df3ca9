// Bench runs the same work against Limpet and other brokers, in turns. It prints
// the medians as a Markdown table, and then how they stand against the goals.
// docs/performance.md has the method.
//
// To measure a board, copy both programs to it and run one with the other:
//
//	make bin/limpet-linux-arm64 bin/limpet-bench-linux-arm64
//	sudo ./limpet-bench-linux-arm64 -limpet ./limpet-linux-arm64 -scale 0.1
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/limpet-mqtt/limpet/firmware-tests/bench/internal/load"
)

const defaultRepeats = 3

type options struct {
	workloads []workload
	brokers   []string
	repeats   int // 0: the default for each workload
	scale     float64
	settle    time.Duration
	procs     int
	bits32    bool
	programs  map[string]string // by broker, where a flag names one
	dir       string
	chart     string
}

func main() {
	o, err := parseFlags(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseFlags(args []string, usage io.Writer) (o options, err error) {
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(usage)
	rows := flags.String("rows", "", "comma-separated `names` of the work to run, where * is a wildcard (default: all)")
	only := flags.String("only", "", "run just these `brokers`, of limpet, baseline, mosquitto, sqlite and flashmq")
	flags.IntVar(&o.repeats, "repeats", 0, "turns per broker (default: 3, and 1 for long work)")
	flags.Float64Var(&o.scale, "scale", 1, "multiplies every duration and size; the goals are meant for 1")
	flags.DurationVar(&o.settle, "settle", 2*time.Second, "how long a broker rests before its memory or writes are read")
	flags.IntVar(&o.procs, "procs", 0, "GOMAXPROCS for Limpet")
	flags.BoolVar(&o.bits32, "32bit", false, "build Limpet for GOARCH=386 and measure that; on ARM, give -limpet an armv7 binary")
	o.programs = map[string]string{}
	program := func(broker, name, usage string) {
		flags.Func(name, usage, func(path string) (err error) {
			if _, err := os.Stat(path); err != nil {
				return err
			}
			o.programs[broker], err = filepath.Abs(path)
			return err
		})
	}
	program(limpet, "limpet", "the `binary` to measure (default: build it)")
	program(baseline, "baseline", "another Limpet `binary`, than which no figure may be a tenth worse")
	program(sqlite, "mosquitto-sqlite", "a Mosquitto 2.1 `binary`, with mosquitto_persist_sqlite.so beside it")
	program(flashMQ, "flashmq", "a FlashMQ `binary`")
	flags.StringVar(&o.dir, "dir", "/var/tmp", "`directory` for the brokers' data, on the disk to measure")
	flags.StringVar(&o.chart, "svg", "", "also draw the ratios in this `file`")
	flags.Usage = func() {
		fmt.Fprintln(usage, "Measures Limpet against Mosquitto, and the brokers that are named. Options:")
		flags.PrintDefaults()
		fmt.Fprintln(usage, "\nNames for -rows:")
		for _, w := range workloads {
			fmt.Fprintf(usage, "  %-19s %s\n", w.name, w.title)
		}
	}
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if flags.NArg() > 0 {
		return o, fmt.Errorf("unexpected %q: name the work with -rows", flags.Arg(0))
	}
	if !(o.scale > 0 && o.scale <= 10) || o.repeats < 0 {
		return o, errors.New("-scale must be above 0 and at most 10, and -repeats positive")
	}
	if o.brokers, err = selectBrokers(*only, o.programs); err != nil {
		return o, err
	}
	o.workloads, err = selectWorkloads(*rows)
	return o, err
}

func selectBrokers(names string, programs map[string]string) ([]string, error) {
	available := slices.DeleteFunc([]string{limpet, baseline, mosquitto, sqlite, flashMQ}, func(name string) bool {
		return name != limpet && name != mosquitto && programs[name] == ""
	})
	if names == "" {
		return available, nil
	}
	chosen := strings.Split(names, ",")
	for _, name := range chosen {
		if !slices.Contains(available, name) {
			return nil, fmt.Errorf("-only takes %s, not %q", strings.Join(available, ", "), name)
		}
	}
	return chosen, nil
}

func run(o options) error {
	if err := prepareEnvironment(o); err != nil {
		return err
	}
	// Ctrl-C reaches the brokers too, so the trial under way fails and cleans up.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	measured := measure(ctx, o, os.Stderr)

	lines := tabulate(o.workloads, measured)
	fmt.Printf("%s\n\n", describeSetup(o))
	writeFigures(os.Stdout, lines, o.brokers)
	fmt.Println()
	writeGoals(os.Stdout, lines, o.brokers)
	if len(measured.notes) > 0 {
		fmt.Printf("\n- %s\n", strings.Join(measured.notes, "\n- "))
	}
	if o.chart != "" {
		if err := os.WriteFile(o.chart, drawChart(lines), 0o644); err != nil {
			return err
		}
	}
	if measured.failed {
		return errors.New("some work failed")
	}
	return ctx.Err()
}

// prepareEnvironment passes options to the rig, and lets the brokers have as
// many open files as the system allows.
func prepareEnvironment(o options) error {
	dir, err := filepath.Abs(o.dir)
	if err != nil {
		return err
	}
	if _, err := os.Stat(dir); err != nil {
		return fmt.Errorf("-dir: %w", err)
	}
	return errors.Join(os.Setenv("TMPDIR", dir), raiseFileLimit())
}

func measure(ctx context.Context, o options, progress io.Writer) *results {
	load.Prepare()
	measured := &results{samples: map[sampleKey][]float64{}}
	takeTurns := func(w workload, brokers ...string) {
		for turn := range w.turns(o) {
			// A broker whose turn was skipped or failed gets no more.
			brokers = slices.DeleteFunc(brokers, func(name string) bool {
				t := &trial{options: o, work: w.name, broker: name, turn: turn, results: measured, progress: progress}
				return ctx.Err() != nil || !t.run(w.run)
			})
		}
	}
	for _, w := range o.workloads {
		if !w.untimed {
			takeTurns(w, w.contestants(o)...)
		}
	}
	var untimed sync.WaitGroup
	for _, w := range o.workloads {
		for _, name := range w.contestants(o) {
			if w.untimed {
				untimed.Go(func() { takeTurns(w, name) })
			}
		}
	}
	untimed.Wait()
	return measured
}
