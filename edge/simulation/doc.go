// Package simulation tests the real broker and store in a made-up world, where
// time, the network, the order of jobs and the fate of unsynced writes all
// follow from one seed. Only one thing runs at a time, so a seed always gives
// the same run.
//
// Random runs are checked against a model of what each client must and must not
// get. Scenarios use the same world to check one promise each.
//
//	go test ./edge/simulation                      the first seeds, for 15 seconds
//	LIMPET_SOAK=1 go test -timeout 0 ...           fresh seeds, for 40 minutes
//	LIMPET_SEED=7 go test -run Random ...          one run again
//	LIMPET_SEED=7 LIMPET_TRACE=1 go test -v ...    with every packet and sync
package simulation
