package main

// simCommand lists the papers' experiments.
type simCommand struct {
	Flow simFlowCommand `cmd:"" help:"Compare the algorithms for admission, routing and resource shares."`
}
