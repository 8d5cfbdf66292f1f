// The types that the dashboard's scripts share. Those of answers follow ../openapi.yaml.

/** What an element can hold. Strings become text, and false, null, undefined and "" nothing. */
type Content = Node | string | number | false | null | undefined | Content[];

interface Handlers {
  onclick?: (event: MouseEvent) => unknown;
  onsubmit?: (event: SubmitEvent) => unknown;
}

type Attributes = Handlers & Record<string, string | number | boolean | null | undefined | Handlers[keyof Handlers]>;

/** The parameters of a request or a link. A list repeats its name. */
type Params = Record<string, string | number | boolean | string[] | null | undefined>;

/** The parameters in a page's address. */
type Query = Record<string, string | undefined>;

/** A page fills main, and works until the signal ends it. It may return a function that is given each new status. */
type Page = (main: HTMLElement, query: Query, signal: AbortSignal, status: Status) => ((status: Status) => unknown) | void;

/** A table's column: its title, the cell of a row, and a class. */
type Column<Row> = [title: string, cell: (row: Row) => Content, style?: string];

interface Status {
  name: string;
  time: string;
  health: "ok" | "warning" | "critical";
  alerts: Alert[];
  head: number;
  waiting?: Backlog;
  types: FeedType[];
  pattern_warnings?: { pattern: string; table?: string; message: string }[];
  consumers: Consumer[];
  sources: Connector[];
  sinks: Connector[];
  dead_letters: { consumer: string; count: number }[];
  admin: boolean;
}

interface Alert {
  severity: string;
  kind: string;
  name: string;
  message: string;
}

interface Backlog {
  events: number;
  more: boolean;
  seconds: number;
}

interface FeedType {
  name: string;
  floor: number;
  table?: string;
  pattern?: string;
  problem?: string;
  disagreement?: string;
  backfill?: string;
  backfill_rows?: number;
}

/** What consumers and connectors have in common. */
interface Runner {
  state: string;
  last_error?: string;
  last_error_at?: string;
  copy?: { phase: string; as_of?: string };
}

interface Consumer extends Runner {
  name: string;
  owner: string;
  connection: boolean;
  types?: string[];
  event_types?: string[];
  changed?: string[];
  tenants?: string[];
  entities?: string[];
  checkpoint: number;
  last_sent?: number;
  lag: Backlog;
  copies: number;
  seen: string;
  attempts?: number;
  pending_erasure?: number;
  slowest_shard?: { index: number; count: number };
}

interface Connector extends Runner {
  id: string;
  kind: string;
  since?: string;
  warning?: string;
  remote?: boolean;
  checkpoint?: number;
  head?: number;
  dead_letters?: number;
  replay?: Replay;
}

interface Replay {
  state: string;
  began: string;
  after: number;
  until: number;
  position: number;
  done: number;
  total: number;
  delivered: number;
  rejected: number;
  error?: string;
}

interface FeedEvent {
  id: number;
  time: string;
  entity_type: string;
  entity_id: string;
  event_type: string;
  tenant_id: string;
  transaction_id: number;
  content_type?: string;
  payload_base64?: string;
  metadata?: Record<string, string>;
  changed?: string[];
  erased?: boolean;
}

interface DeadLetter {
  event: FeedEvent;
  error: string;
  attempts: number;
  failed_at: string;
  retry: boolean;
}

interface LetterPage {
  dead_letters: DeadLetter[];
  next?: number;
  count: number;
  latest?: string;
}

interface Tables {
  tables: Table[];
  complete: boolean;
  may_backfill: boolean;
}

interface Table {
  name: string;
  types: TrackedType[];
  private?: string[];
  warnings?: string[];
}

interface TrackedType {
  name: string;
  pattern?: string;
  key: string[];
  columns: string[];
  tenant?: string;
  soft_delete?: string;
  where?: string;
  changes: boolean;
  history: boolean;
  problem?: string;
  disagreement?: string;
  backfill: "off" | "running" | "finished";
  backfill_rows?: number;
}

interface Rates {
  start: string;
  end: string;
  step_seconds: number;
  events: Record<string, number[]>;
  estimated: boolean;
}

/** The answer of each route that is read, by its path under v1/. */
interface Answers {
  status: Status;
  rates: Rates;
  history: { events: FeedEvent[]; next?: number };
  events: { events: FeedEvent[]; next: string; more: boolean; position: number };
  "dead-letters": LetterPage;
  tables: Tables;
}

/** The answer to a change. */
interface Changed {
  dead_letters?: number;
  checkpoint?: number;
}
