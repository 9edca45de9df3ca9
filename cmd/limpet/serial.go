package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/limpet-mqtt/limpet/serialio"
)

func newSerialCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "serial", Short: "Find serial ports and the settings for their devices"}
	cmd.AddCommand(newSerialListCommand(), newSerialProbeCommand())
	return cmd
}

func newSerialListCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "Show the serial ports with their stable names, without opening any",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if asJSON {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(serialio.ListPorts())
			}
			return printSerialPorts(cmd.OutOrStdout(), serialio.ListPorts())
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printSerialPorts(out io.Writer, ports []serialio.PortInfo) error {
	if len(ports) == 0 {
		fmt.Fprintln(out, "No serial ports. After plugging a device in, `dmesg` shows whether the kernel has a driver for it.")
		return nil
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "DEVICE\tSTABLE NAME\tUSB ID\tDESCRIPTION")
	for _, p := range ports {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", p.Device, p.StableName, cmp.Or(p.USB, "-"), cmp.Or(p.Description, p.Driver, "-"))
	}
	return table.Flush()
}

func newSerialProbeCommand() *cobra.Command {
	var probe serialio.Probe
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "probe PORT",
		Short: "Try the usual baud rates, guess the format and print a config block",
		Long: "Probe listens to a device at the usual baud rates, shows what arrives, guesses the format and prints\n" +
			"a config block on standard output. It sends nothing unless --modbus is given. Opening the port resets\n" +
			"many Arduino-style boards, once.",
		Example: "  limpet serial probe /dev/ttyUSB0\n  limpet serial probe /dev/ttyUSB0 --modbus 1",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			probe.Path = args[0]
			switch asksModbus := cmd.Flags().Changed("modbus"); {
			case slices.ContainsFunc(probe.Bauds, func(baud int) bool { return baud < 1 }):
				return usagef("--baud takes rates such as 9600,115200")
			case probe.Listen <= 0:
				return usagef("--wait takes a time such as 15s")
			case asksModbus && probe.ModbusUnit == 0:
				return usagef("--modbus takes a unit id from 1 to 255")
			case asksModbus && !cmd.Flags().Changed("wait"):
				probe.Listen = 500 * time.Millisecond
			}
			return runSerialProbe(cmd, probe, asJSON)
		},
	}
	cmd.Flags().IntSliceVar(&probe.Bauds, "baud", nil, "try only these `rates`")
	cmd.Flags().DurationVar(&probe.Listen, "wait", 4*time.Second, "how long to wait at each rate; with --modbus, 500ms")
	cmd.Flags().Uint8Var(&probe.ModbusUnit, "modbus", 0, "ask the Modbus device with this `unit` id for a register")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the result as JSON")
	return cmd
}

func runSerialProbe(cmd *cobra.Command, probe serialio.Probe, asJSON bool) error {
	heard := false
	probe.Progress = func(t serialio.Trial) {
		heard = heard || t.Bytes > 0
		printTrial(cmd.ErrOrStderr(), t)
	}
	best, err := probe.Run(cmd.Context())
	switch {
	case err != nil:
		return err
	case best == nil && probe.ModbusUnit != 0:
		return fmt.Errorf("unit %d did not answer; check its id and power, and try swapping the A and B wires", probe.ModbusUnit)
	case best == nil && heard:
		return errors.New("no format fits at these rates; try --baud with the rate from the manual, or a longer --wait if the device seldom sends")
	case best == nil:
		return errors.New("nothing arrived; check the wiring, try --wait 15s if the device seldom sends, or --modbus 1 if it only answers")
	case asJSON:
		return json.NewEncoder(cmd.OutOrStdout()).Encode(best)
	}
	fmt.Fprintln(cmd.ErrOrStderr())
	if best.Doubtful {
		fmt.Fprintln(cmd.OutOrStdout(), "# A weak guess: noise can look the same.")
	}
	if best.Example != "" {
		fmt.Fprintln(cmd.OutOrStdout(), "# Publishes, for example:", best.Example)
	}
	_, err = io.WriteString(cmd.OutOrStdout(), best.Config)
	return err
}

func printTrial(out io.Writer, t serialio.Trial) {
	outcome := "silence"
	switch {
	case t.Format != "" && t.Bytes == 0:
		outcome = "it answers"
	case t.Format != "":
		outcome = fmt.Sprintf("%d bytes that look like %s", t.Bytes, t.Format)
	case t.Bytes > 0:
		outcome = fmt.Sprintf("%d bytes in no known format", t.Bytes)
	}
	fmt.Fprintf(out, "%6d %s: %s\n", t.Baud, t.Line, outcome)
	for _, line := range t.Sample {
		fmt.Fprintln(out, "        ", line)
	}
}
