package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/limpet-mqtt/limpet/configs"
	"github.com/limpet-mqtt/limpet/configs/profiles"
	"github.com/limpet-mqtt/limpet/serialio"
)

func newSerialCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "serial", Short: "Find serial ports and the settings for their devices"}
	cmd.AddCommand(newSerialListCommand(), newSerialProbeCommand(), newSerialProfilesCommand())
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

func newSerialProfilesCommand() *cobra.Command {
	return &cobra.Command{
		Use:       "profiles [NAME]",
		Short:     "List the built-in device profiles, or print one to start your own from",
		Example:   "  limpet serial profiles\n  limpet serial profiles eastron-sdm120 > my-meter.toml",
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: profiles.Names(),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return printProfiles(cmd.OutOrStdout())
			}
			text, found := profiles.Text(args[0])
			if !found {
				return fmt.Errorf("there is no profile %.40q; there are %s", args[0], strings.Join(profiles.Names(), ", "))
			}
			_, err := io.WriteString(cmd.OutOrStdout(), text)
			return err
		},
	}
}

func printProfiles(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "PROFILE\tGOES UNDER\tDEVICE")
	ports := configs.PortProfiles()
	for _, name := range profiles.Names() {
		under := "[[serial.device]]"
		if slices.ContainsFunc(ports, func(s serialio.Settings) bool { return s.Profile == name }) {
			under = "[[serial]]"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", name, under, profiles.Title(name))
	}
	fmt.Fprintln(table, "\nEach follows published maps and has met no real device: compare its first readings with the display.")
	return table.Flush()
}

func newSerialProbeCommand() *cobra.Command {
	var probe serialio.Probe
	var unit uint8
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "probe PORT",
		Short: "Try the usual baud rates, guess the format and print a config block",
		Long: "Probe listens to a device at the usual baud rates, shows what arrives, guesses the format and prints\n" +
			"a config block on standard output. It sends a serial port nothing unless --modbus or --ask is given.\n" +
			"Opening the port resets many Arduino-style boards, once. A network address that stays silent is asked\n" +
			"for a SunSpec map.",
		Example: "  limpet serial probe /dev/ttyUSB0\n  limpet serial probe /dev/ttyUSB0 --modbus 1\n  limpet serial probe tcp://192.168.1.50",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			probe.Path, probe.Profiles = args[0], configs.PortProfiles()
			if cmd.Flags().Changed("modbus") {
				probe.ModbusUnit = &unit
			}
			switch isLocal := !strings.Contains(probe.Path, "://"); {
			case slices.ContainsFunc(probe.Bauds, func(baud int) bool { return baud < 1 }):
				return usagef("--baud takes rates such as 9600,115200")
			case probe.Listen <= 0:
				return usagef("--wait takes a time such as 15s")
			case probe.ModbusUnit != nil && probe.Ask:
				return usagef("give either --modbus or --ask")
			case probe.ModbusUnit != nil && unit == 0 && !strings.HasPrefix(probe.Path, "tcp://"):
				return usagef("--modbus takes a unit id from 1 to 255")
			case probe.ModbusUnit != nil && isLocal && !cmd.Flags().Changed("wait"):
				probe.Listen = 500 * time.Millisecond
			}
			return runSerialProbe(cmd, probe, asJSON)
		},
	}
	cmd.Flags().IntSliceVar(&probe.Bauds, "baud", nil, "try only these `rates`")
	cmd.Flags().DurationVar(&probe.Listen, "wait", 4*time.Second, "how long to wait at each rate; with --modbus on a serial port, 500ms")
	cmd.Flags().Uint8Var(&unit, "modbus", 0, "ask the Modbus device with this `unit` id for a register")
	cmd.Flags().BoolVar(&probe.Ask, "ask", false, "send the requests of optical meters, scales and the other profiles")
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
	case best == nil && strings.Contains(probe.Path, "://") && !heard:
		return errors.New("nothing was found there; turn Modbus on in the device, give its id with --modbus, try rtuovertcp:// for a converter, or a longer --wait")
	case best == nil && probe.ModbusUnit != nil:
		return fmt.Errorf("unit %d did not answer; check its id and power, and try swapping the A and B wires", *probe.ModbusUnit)
	case best == nil && heard:
		return errors.New("no format fits at these rates; try --baud with the rate from the manual, or a longer --wait if the device seldom sends")
	case best == nil:
		return errors.New("nothing arrived; check the wiring, try --wait 15s if the device seldom sends, or --modbus 1 or --ask if it only answers")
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
		outcome = fmt.Sprintf("%d bytes that look like %s", t.Bytes, cmp.Or(t.Profile, t.Format))
	case t.Bytes > 0:
		outcome = fmt.Sprintf("%d bytes in no known format", t.Bytes)
	}
	setting := cmp.Or(t.Asked, "listening")
	if t.Baud != 0 {
		setting = strings.TrimRight(fmt.Sprintf("%6d %s %s", t.Baud, t.Line, t.Asked), " ")
	}
	fmt.Fprintf(out, "%s: %s\n", setting, outcome)
	for _, line := range t.Sample {
		fmt.Fprintln(out, "        ", line)
	}
}
