// Package simulation tests the real broker and store in a made-up world, where
// time, the network, the order of jobs and the fate of unsynced writes all
// follow from one seed. Only one thing runs at a time, so a seed always gives
// the same run.
//
// Random runs have power cuts, small budgets, packets up to the limit, a bridge's
// spool, and clients that hang and flap. They check three properties: nothing
// acknowledged is lost, every account of memory stays within its bound, and every
// backlog drains once the faults end. Scenes use the same world to check one
// promise each.
//
//	go test ./edge/simulation                      the first seeds
//	LIMPET_SOAK=1 go test -timeout 0 ...           fresh seeds, for half an hour
//	LIMPET_SEED=7 go test -run Random ...          one run again
//	LIMPET_SEED=7 LIMPET_TRACE=1 go test -v ...    with every packet and sync
package simulation
