// Package sql reads scripts into syntax trees, prints them in one canonical form, and locates errors in them.
//
// Names keep the letter case that they were written in, and compare without it, quoted or not. Function names and option
// keys are in lower case. A tree is read-only once parsed.
package sql

import "github.com/weirstream/weir/internal/engine/batch"

// Pos is a byte offset into a script's text. Every node embeds the one at which it starts.
type Pos int

// Position returns p, so that a node gives its place through an interface.
func (p Pos) Position() Pos { return p }

// Node is any part of the tree.
type Node interface{ Position() Pos }

// Script is a parsed text.
type Script struct {
	File       string // empty for inline SQL
	Text       string
	Statements []Statement
}

// Statement is a *CreateSource, *CreateSink, *CreateView, *CreateQuery or *Query.
type Statement interface {
	Node
	isStatement()
}

// Ident is one name. Its Text is empty where an optional name was left out.
type Ident struct {
	Pos
	Text string
}

// CreateSource is CREATE SOURCE name [(columns, WATERMARK ...)] WITH (options).
type CreateSource struct {
	Pos
	Name      Ident
	Columns   []ColumnDef // no two have the same name
	Computed  []ComputedDef
	Watermark *Watermark
	Options   []Option
}

// ColumnDef declares a column. Its type is never HugeInt.
type ColumnDef struct {
	Name Ident
	Type batch.Type
	// Date is set for a TIMESTAMP that is declared as DATE.
	Date bool
}

// ComputedDef is name AS expression.
type ComputedDef struct {
	Name  Ident
	Value Expr
}

// Watermark is WATERMARK FOR column AS column [- allowance]. Allowance is nil when there is none.
type Watermark struct {
	Pos
	Column    Ident
	Allowance Expr
}

// Option is key = value in a WITH clause, where no key comes twice. Numbers are as written; booleans are true or false.
type Option struct {
	Pos
	Key   string
	Value string
}

// CreateSink is CREATE SINK name WITH (options).
type CreateSink struct {
	Pos
	Name    Ident
	Options []Option
}

// CreateView is CREATE VIEW name [(columns)] AS query.
type CreateView struct {
	Pos
	Name    Ident
	Columns []Ident
	Query   *Query
}

// CreateQuery is CREATE QUERY name [INTO sink] [WITH (options)] AS query.
type CreateQuery struct {
	Pos
	Name    Ident
	Into    Ident
	Options []Option
	Query   *Query
}

// Query is [WITH ...] select [UNION ALL select]... [ORDER BY ...] [LIMIT n] [OFFSET n].
type Query struct {
	Pos
	With []CTE
	// Selects has one or more branches of a UNION ALL. A branch (q) in brackets arrives as SELECT * FROM (q).
	Selects []*Select
	OrderBy []Order
	Limit   Expr // nil if absent
	Offset  Expr
}

// CTE is name [(columns)] AS (query).
type CTE struct {
	Name    Ident
	Columns []Ident
	Query   *Query
}

// Select is one SELECT. Absent clauses are nil. FROM t with no SELECT arrives as SELECT * FROM t.
type Select struct {
	Pos
	Distinct bool
	Items    []Item
	From     Table
	Where    Expr
	GroupBy  []Expr
	GroupAll bool
	Having   Expr
	Qualify  Expr
}

// Item is an entry of a select list. Its Expr may be a *Star.
type Item struct {
	Expr  Expr
	Alias Ident
}

// Order is a sort key. NULLs come last in both directions unless NullsFirst is set. ORDER BY ALL has a *Star as its Expr.
type Order struct {
	Expr       Expr
	Descending bool
	NullsFirst bool
}

// Table is a *TableName, *File, *Subquery, *TableCall, *Unnest or *Join.
type Table interface {
	Node
	isTable()
}

// Alias is [AS] name [(columns)] after a table.
type Alias struct {
	Name    Ident
	Columns []Ident
}

// TableName names a source or a CTE.
type TableName struct {
	Pos
	Name  string
	Alias Alias
}

// File is FROM 'path'.
type File struct {
	Pos
	Path  string
	Alias Alias
}

// Subquery is a query in FROM.
type Subquery struct {
	Pos
	Query *Query
	Alias Alias
}

// TableCall is name(table, arguments...) [(column TYPE, ...)], such as TUMBLE(t, time, INTERVAL '1 minute').
// Flink's TABLE(...), TABLE t and DESCRIPTOR(column) are unwrapped, so both spellings give the same tree.
type TableCall struct {
	Pos
	Name    string
	Input   Table
	Args    []Expr
	Columns []ColumnDef
	Alias   Alias
}

// Unnest is unnest(list) in FROM. In a select list it is a *Call.
type Unnest struct {
	Pos
	List  Expr
	Alias Alias
}

// JoinKind is the word before JOIN. A comma is a CrossJoin.
type JoinKind string

// The kinds of join.
const (
	InnerJoin JoinKind = "INNER"
	LeftJoin  JoinKind = "LEFT"
	RightJoin JoinKind = "RIGHT"
	FullJoin  JoinKind = "FULL"
	CrossJoin JoinKind = "CROSS"
)

// Join joins two tables. Its Pos is that of its first keyword. All but a CrossJoin have either On or Using.
type Join struct {
	Pos
	Kind        JoinKind
	Left, Right Table
	On          Expr
	Using       []Ident
}

func (*CreateSource) isStatement() {}
func (*CreateSink) isStatement()   {}
func (*CreateView) isStatement()   {}
func (*CreateQuery) isStatement()  {}
func (*Query) isStatement()        {}

func (*TableName) isTable() {}
func (*File) isTable()      {}
func (*Subquery) isTable()  {}
func (*TableCall) isTable() {}
func (*Unnest) isTable()    {}
func (*Join) isTable()      {}
