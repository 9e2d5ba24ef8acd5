// The parts of the admin API that the page reads. ../openapi.yaml describes them.

type Phase = "Mutating" | "Validating" | "Conversion";
type Mode = "Enforce" | "Warn" | "Shadow";
type Result = "allowed" | "changed" | "denied" | "failed";
type Outcome = Result | "failed-open" | "discarded" | "abandoned" | "running";
type Health = "healthy" | "unhealthy" | "checking";

interface Overview {
  replica: Replica;
  plugins: PluginView[];
  entries: EntryView[];
  live: boolean;
  ejected?: Eject;
  overrides?: OverrideView[];
}

interface OverrideView {
  name: string;
  origin: string;
  spec: { mode: string; reason?: string };
  state: string;
  message: string;
  plugins?: string[];
}

interface Eject {
  by: string;
  watchdog: boolean;
  reason?: string;
  time?: string;
  undoing: boolean;
}

interface Replica {
  name: string;
  version: string;
  started: string;
  inCluster: boolean;
  leader: boolean;
  failing?: string[];
}

interface PluginView {
  name: string;
  origin: "file" | "api" | "cluster" | "adoption";
  adopted?: { configuration: string; webhook: string };
  url: string;
  spec: Spec;
  healthy: boolean | null;
  problem?: string;
  cause?: string;
}

interface Figures extends Coverage {
  plugins: PluginFigures[];
}

interface PluginFigures {
  name: string;
  calls: number;
  changed: number;
  denied: number;
  wouldDeny: number;
  failed: number;
  p50Nanos: number;
  p99Nanos: number;
}

// What a plugin or an entry is sent.
interface Match {
  type: Phase;
  kinds?: { group: string; version: string; kind: string }[];
  operations?: string[];
  toVersions?: string[];
  rules?: { operations: string[]; apiGroups: string[]; apiVersions: string[]; resources: string[]; scope?: string }[];
  namespaceSelector?: Selector;
  objectSelector?: Selector;
  matchConditions?: { name: string; expression: string }[];
}

interface Spec extends Match {
  mode?: Mode;
  order?: number;
  matchPolicy?: string;
  failurePolicy?: string;
  timeoutSeconds?: number;
  reinvocationPolicy?: string;
  sideEffects?: string;
  reads?: string[];
  writes?: string[];
  isolate?: boolean;
}

interface Selector {
  matchLabels?: Record<string, string>;
  matchExpressions?: { key: string; operator: string; values?: string[] }[];
}

interface EntryView extends Match {
  configuration: string;
  name: string;
  role: "entry" | "twin" | "native" | "own" | "foreign";
  foreign?: string[];
  plugins: string[];
  failurePolicy: string;
  timeoutSeconds: number;
  apart?: string;
}

interface Coverage {
  now: string;
  reach: { all: string; notable: string };
  replicas: { name: string; error?: string }[];
}

interface StoryList extends Coverage {
  items: Story[];
  continue?: string;
}

interface Story {
  id: number;
  time: string;
  durationNanos: number;
  traceID?: string;
  operation?: string;
  kind?: string;
  resource?: string;
  namespace?: string;
  name?: string;
  owner?: string;
  user?: string;
  dryRun?: boolean;
  result: Result;
  code?: number;
  slow?: boolean;
  incomplete?: boolean;
  reviews: Decision[];
}

interface Decision {
  id: number;
  time: string;
  durationNanos: number;
  replica?: string;
  entry?: string;
  round?: number;
  phase: Phase;
  uid?: string;
  objects?: number;
  desired?: string;
  error?: string;
  calls: Call[];
  notCalled?: Skip[];
  unlisted?: number;
  overrides?: { plugin: string; override: string; mode: string; expires?: string }[];
}

interface Call {
  plugin: string;
  mode: Mode;
  turn?: "early" | "second" | "completing";
  held?: boolean;
  startNanos: number;
  durationNanos: number;
  retries?: number;
  outcome: Outcome;
  code?: number;
  cause?: string;
  detail?: string;
  message?: string;
  warnings?: string[];
  withheld?: string;
  changed?: string[];
  changes?: Change[];
  moreChanged?: number;
  overwrote?: { plugin: string; path: string; text?: string }[];
}

interface Change {
  path: string;
  text: string;
}

interface Skip {
  plugin: string;
  reason: string;
}

interface Explanation {
  operation: string;
  kind: string;
  namespace?: string;
  name?: string;
  position: string;
  by: "apiserver" | "usher";
  allowed: boolean;
  unchanged?: boolean;
  notes?: string[];
  requestID?: number;
  notCalled?: Skip[];
  otherPlugins?: number;
  status?: { code: number; reason?: string; message: string };
  warnings?: string[];
  phases: Decision[];
  diffs?: Diff[];
  object?: unknown;
}

interface Diff {
  plugin: string;
  mode: Mode;
  changes: { op: string; path: string; value?: unknown }[];
}

// Not in every browser, nor yet in TypeScript's library.
interface JSON {
  rawJSON?(text: string): unknown;
}
