// The parts of the admin API that the page reads. ../admin/openapi.yaml describes them.

type Phase = "Mutating" | "Validating" | "Conversion";
type Mode = "Enforce" | "Warn" | "Shadow";
type Result = "allowed" | "changed" | "denied" | "failed";
type Outcome = Result | "failed-open" | "discarded" | "abandoned";

interface Overview {
  replica: Replica;
  plugins: PluginView[];
  entries: EntryView[];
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
  outcomes: Partial<Record<Outcome, number>>;
  p50Nanos: number;
  p99Nanos: number;
}

interface Spec {
  type: Phase;
  mode?: Mode;
  order?: number;
  kinds?: { group: string; version: string; kind: string }[];
  operations?: string[];
  toVersions?: string[];
  rules?: { operations: string[]; apiGroups: string[]; apiVersions: string[]; resources: string[]; scope?: string }[];
  namespaceSelector?: Selector;
  objectSelector?: Selector;
  matchConditions?: { name: string; expression: string }[];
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

interface EntryView {
  configuration: string;
  name: string;
  type: Phase;
  plugins: string[];
  failurePolicy: string;
  timeoutSeconds: number;
  apart?: string;
}

interface DecisionList {
  replica: string;
  items: Decision[];
}

interface Decision {
  id: number;
  time: string;
  durationNanos: number;
  overheadNanos: number;
  traceID?: string;
  phase: Phase;
  uid?: string;
  operation?: string;
  kind?: string;
  resource?: string;
  namespace?: string;
  name?: string;
  user?: string;
  dryRun?: boolean;
  objects?: number;
  desired?: string;
  result: Result;
  code?: number;
  error?: string;
  calls: Call[];
  notCalled?: { plugin: string; reason: string }[];
  unlisted?: number;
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
  changed?: string[];
  moreChanged?: number;
  overwrote?: { plugin: string; path: string }[];
}

interface Explanation {
  allowed: boolean;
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
