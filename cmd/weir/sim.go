package main

// simCommand lists the papers' experiments.
type simCommand struct {
	Placement simPlacementCommand `cmd:"" help:"Compare the algorithms for placing operators."`
	Migration simMigrationCommand `cmd:"" help:"Compare queries that migrate with twins that stay."`
	Flow      simFlowCommand      `cmd:"" help:"Compare the algorithms for admission, routing and resource shares."`
}
