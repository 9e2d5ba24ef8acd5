openapi: 3.0.3
info:
  title: usher admin API
  version: v1
  description: >
    Registers plugins, shows recent decisions, explains manifests and scans objects.
    Without a cluster the token is the data folder's admin.token. In a cluster it is the
    caller's Kubernetes token, and each operation names the right that it needs
    in the group usher.internal. One address may make 200 requests a second.
servers:
- url: https://127.0.0.1:8444
security:
- token: []
paths:
  /v1/plugins:
    get:
      operationId: listPlugins
      summary: List all plugins, those from files and adopted webhooks too
      description: Needs list on admissionplugins.
      responses:
        "200":
          description: The plugins, by name.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items: {type: array, items: {$ref: "#/components/schemas/AdmissionPlugin"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/plugins/{name}:
    parameters:
    - {name: name, in: path, required: true, schema: {type: string, maxLength: 253}, description: A DNS subdomain.}
    get:
      operationId: getPlugin
      summary: Read a plugin
      description: Needs get on admissionplugins.
      responses:
        "200": {$ref: "#/components/responses/Plugin"}
        default: {$ref: "#/components/responses/Error"}
    put:
      operationId: putPlugin
      summary: Check a plugin, and create or replace it
      description: >
        Idempotent. Needs patch on admissionplugins, and create for a new one.
        Once it is acknowledged the plugin is durable. Without a cluster it is
        live; in one, its Ready condition says whether it is.
      parameters:
      - {$ref: "#/components/parameters/dryRun"}
      - {name: skipCheck, in: query, schema: {type: boolean}, description: "Send no trial review, for a plugin that is not up yet."}
      - {$ref: "#/components/parameters/ifMatch"}
      - {name: If-None-Match, in: header, schema: {type: string}, description: "With *, create only."}
      requestBody:
        required: true
        description: One AdmissionPlugin of 1 MiB at most. The content type is not looked at.
        content:
          application/json: {schema: {$ref: "#/components/schemas/AdmissionPlugin"}}
          application/yaml: {schema: {$ref: "#/components/schemas/AdmissionPlugin"}}
      responses:
        "200": {$ref: "#/components/responses/Plugin"}
        "201": {$ref: "#/components/responses/Plugin"}
        "403": {description: "No permission, or the gateway has its 2,000 plugins.", content: &status {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
        "409": {description: "A config file or an adopted webhook has this name, or metadata.resourceVersion is out of date.", content: *status}
        "412": {description: The precondition does not hold., content: *status}
        "422": {description: "The plugin is invalid or fails its check. details.causes has every bad field or fault.", content: *status}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deletePlugin
      summary: Delete a plugin
      description: Needs delete on admissionplugins, and get with If-Match.
      parameters:
      - {$ref: "#/components/parameters/dryRun"}
      - {$ref: "#/components/parameters/ifMatch"}
      responses:
        "200": {description: It is deleted., content: *status}
        default: {$ref: "#/components/responses/Error"}
  /v1/decisions:
    get:
      operationId: listDecisions
      summary: List this replica's recent decisions, newest first
      description: Needs get on admissionplugins/decisions, in the whole cluster or in the namespace that is asked for.
      parameters:
      - {name: limit, in: query, schema: {type: integer, minimum: 1, default: 100}, description: "A list has 1,000 at most."}
      - {name: phase, in: query, schema: {$ref: "#/components/schemas/Type"}}
      - {name: result, in: query, schema: {$ref: "#/components/schemas/Result"}}
      - {$ref: "#/components/parameters/namespace"}
      - {name: plugin, in: query, schema: {type: string}, description: Only those with a call to this plugin.}
      - {name: outcome, in: query, schema: {$ref: "#/components/schemas/Outcome"}, description: Only those with such a call.}
      - {$ref: "#/components/parameters/q"}
      responses:
        "200":
          description: The decisions.
          content:
            application/json:
              schema:
                type: object
                required: [replica, items]
                properties:
                  replica: {type: string}
                  items: {type: array, items: {$ref: "#/components/schemas/Decision"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/decisions/{id}:
    get:
      operationId: getDecision
      summary: Read one decision, of any replica
      description: Needs the same right as the list.
      parameters:
      - {$ref: "#/components/parameters/namespace"}
      - {name: id, in: path, required: true, schema: {type: integer}}
      responses:
        "200": {description: The decision., content: {application/json: {schema: {$ref: "#/components/schemas/Decision"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/requests:
    get:
      operationId: listRequests
      summary: List the API requests that all replicas have kept, newest first
      description: >
        Needs get on admissionplugins/decisions, in the whole cluster or in the
        namespace that is asked for. A replica that does not answer within a
        second is named in replicas.
      parameters:
      - {$ref: "#/components/parameters/namespace"}
      - {name: kind, in: query, schema: {type: string}, description: "A kind, a resource or a built-in short name, with or without its group: Deployment, deploy, deployments.apps."}
      - {name: name, in: query, schema: {type: string}, description: "The object's name. A star at its end stands for any rest."}
      - {name: owned, in: query, schema: {type: boolean}, description: "With kind and name, also the creation of the objects that this workload controls."}
      - {$ref: "#/components/parameters/q"}
      - {name: result, in: query, schema: {type: string}, description: "allowed, changed, denied or failed; or several, with commas."}
      - {name: slow, in: query, schema: {type: boolean}, description: Only slow requests.}
      - {name: plugin, in: query, schema: {type: string}, description: Only those with a call to this plugin.}
      - {name: outcome, in: query, schema: {$ref: "#/components/schemas/Outcome"}, description: Only those with such a call.}
      - {name: user, in: query, schema: {type: string}}
      - {name: since, in: query, schema: {type: string}, description: "An RFC 3339 time, or a duration back from the gateway's clock, as in 10m."}
      - {name: until, in: query, schema: {type: string}, description: In the same form as since.}
      - {name: dryRun, in: query, schema: {type: boolean}, description: "Only dry runs, or only other requests."}
      - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 500, default: 100}}
      - {name: continue, in: query, schema: {type: string}, description: From the page before.}
      responses:
        "200":
          description: The requests.
          content:
            application/json:
              schema:
                type: object
                required: [items, now, reach, replicas]
                properties:
                  items: {type: array, items: {$ref: "#/components/schemas/Story"}}
                  continue: {type: string, description: "There may be older requests, even if this page is short."}
                  now: {type: string, format: date-time}
                  reach: {$ref: "#/components/schemas/Reach"}
                  replicas: {$ref: "#/components/schemas/Replicas"}
        default: {$ref: "#/components/responses/Error"}
  /v1/requests/{id}:
    get:
      operationId: getRequest
      summary: Read one API request
      description: Needs the same right as the list.
      parameters:
      - {name: id, in: path, required: true, schema: {type: integer}, description: The id of any of its reviews.}
      - {$ref: "#/components/parameters/namespace"}
      responses:
        "200": {description: The request., content: {application/json: {schema: {$ref: "#/components/schemas/Story"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/figures:
    get:
      operationId: getFigures
      summary: Count each plugin's calls, over the requests that all replicas have kept
      description: Needs the same right as the list of requests.
      parameters:
      - {$ref: "#/components/parameters/namespace"}
      responses:
        "200":
          description: The figures.
          content:
            application/json:
              schema:
                type: object
                required: [plugins, now, reach, replicas]
                properties:
                  plugins: {type: array, items: {$ref: "#/components/schemas/PluginFigures"}}
                  now: {type: string, format: date-time}
                  reach: {$ref: "#/components/schemas/Reach"}
                  replicas: {$ref: "#/components/schemas/Replicas"}
        default: {$ref: "#/components/responses/Error"}
  /v1/overview:
    get:
      operationId: getOverview
      summary: The plugins with their health, and their entries
      description: >-
        A plugin's origin is file, api, cluster or adoption. An adopted one has adopted.configuration and
        adopted.webhook, and its entry is in that configuration's twin. The entries are in the apiserver's order.
        In a cluster they are those of the live configurations, and ejected says who has ejected usher.
        Needs list on admissionplugins. It serves the console, and may change with it.
      responses:
        "200": {description: The overview., content: {application/json: {schema: {$ref: "#/components/schemas/Overview"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/explain:
    post:
      operationId: explain
      summary: Dry-run a manifest, and say what each plugin did
      description: >
        Needs create on admissionplugins/explain, in all namespaces or in the given one. In a cluster it does what
        kubectl apply --dry-run=server does, with the caller's token. Without a cluster it calls the plugins itself.
        An object that is broken, unknown or forbidden is refused in its own item. (The usher command sends its
        dry runs itself, and asks /v1/explain/accounts about them. That path may change with the command.)
      parameters:
      - {name: operation, in: query, schema: {type: string, enum: [APPLY, CREATE, UPDATE, DELETE], default: APPLY}, description: "APPLY creates an object, or updates the one that exists."}
      - {name: namespace, in: query, schema: {type: string, default: default}, description: For objects that name none.}
      - {name: namespaceLabels, in: query, schema: {type: string}, description: "Without a cluster, the labels of namespaces that the manifest does not define, as in team=shop,tier=prod."}
      - {name: resource, in: query, schema: {type: string}, description: "Without a cluster, the plural of a kind that usher cannot look up."}
      - {name: as, in: query, schema: {type: string}, description: "Without a cluster, the user that plugins see."}
      - {name: asGroup, in: query, schema: {type: array, items: {type: string}}}
      requestBody:
        required: true
        description: >
          Up to 100 objects in 4 MiB. Without a cluster it may also be {"manifest": TEXT, "old": TEXT},
          where old has the objects as they are stored.
        content:
          application/json: {schema: {type: object}}
          application/yaml: {schema: {type: object}}
      responses:
        "200":
          description: An explanation for each object, allowed or not.
          content:
            application/json:
              schema:
                type: object
                required: [allowed, items]
                properties:
                  allowed: {type: boolean, description: Every object is allowed.}
                  items: {type: array, items: {$ref: "#/components/schemas/Explanation"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/scan/plan:
    post:
      operationId: planScan
      summary: Say which resources a scan must read, and for which plugins
      description: >
        Needs create on admissionplugins/scan, in the whole cluster or in the given namespace. An unknown plugin is 400.
        The two paths of a scan serve the usher command, and may change with it.
      parameters:
      - {$ref: "#/components/parameters/namespace"}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [resources]
              properties:
                plugins: {type: array, items: {type: string}, description: None means all mutators and validators.}
                operation: {type: string, enum: [CREATE, UPDATE], description: Both if it is absent.}
                secrets: {type: boolean}
                resources: {type: array, items: {$ref: "#/components/schemas/Resource"}, description: "Those of the cluster, with the preferred version of each first."}
                undiscovered: {type: array, items: {type: string}, description: The API versions whose discovery has failed.}
      responses:
        "200": {description: The plan., content: {application/json: {schema: {$ref: "#/components/schemas/ScanPlan"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/scan:
    post:
      operationId: scan
      summary: Send stored objects to plugins, as dry runs in the caller's name
      description: >
        Needs create on admissionplugins/scan and list on the resource, both in the whole cluster or in the given
        namespace. It is safe to repeat, on any replica, and should be after 408, 409, 429 and 503.
      parameters:
      - {$ref: "#/components/parameters/namespace"}
      requestBody:
        required: true
        description: Up to 500 objects in 8 MiB.
        content:
          application/json:
            schema:
              type: object
              required: [resource, objects]
              properties:
                resource: {$ref: "#/components/schemas/Resource"}
                create: {type: array, items: {type: string}, description: The plugins that get a CREATE.}
                update: {type: array, items: {type: string}, description: The plugins that get an UPDATE which changes nothing.}
                objects: {type: array, minItems: 1, maxItems: 500, items: {type: object}}
      responses:
        "200": {description: What came of the objects., content: {application/json: {schema: {$ref: "#/components/schemas/ScanResults"}}}}
        default: {$ref: "#/components/responses/Error"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  parameters:
    dryRun: {name: dryRun, in: query, schema: {type: boolean}, description: Do everything but store.}
    namespace: {name: namespace, in: query, schema: {type: string}, description: Only this namespace. A right in it is then enough.}
    q: {name: q, in: query, schema: {type: string}, description: "Words that are each in the kind, resource, namespace/name, user, operation, uid or trace id."}
    ifMatch: {name: If-Match, in: header, schema: {type: string}, description: The ETag that the plugin must still have.}
  responses:
    Plugin:
      description: The plugin, with its status.
      headers:
        ETag: {schema: {type: string}, description: Changes with the spec. Absent for a dry run and for a plugin from a file or an adoption.}
        Warning: {schema: {type: string}, description: "One for each doubt of the check, as 299 - \"text\"."}
      content: {application/json: {schema: {$ref: "#/components/schemas/AdmissionPlugin"}}}
    Error:
      description: "400 a malformed request, 401 no or a wrong token, 403 no permission, 404 not found, 413 too large, 429 too many requests."
      content: *status
  schemas:
    Type: {type: string, enum: [Mutating, Validating, Conversion]}
    Mode: {type: string, enum: [Enforce, Warn, Shadow]}
    Result: {type: string, enum: [allowed, changed, denied, failed]}
    Outcome: {type: string, enum: [allowed, changed, denied, failed, failed-open, discarded, abandoned, running]}
    Strings: {type: array, items: {type: string}}
    AdmissionPlugin:
      type: object
      required: [apiVersion, kind, spec]
      properties:
        apiVersion: {type: string, enum: [usher.internal/v1alpha1]}
        kind: {type: string, enum: [AdmissionPlugin]}
        metadata: {type: object, description: "name, labels, annotations, and resourceVersion as a precondition."}
        status: {type: object, properties: {conditions: {type: array, items: {type: object}}}}
        spec:
          type: object
          description: Fields that native webhooks have keep their native form, meaning and defaults.
          required: [type, clientConfig]
          additionalProperties: false
          properties:
            type: {$ref: "#/components/schemas/Type"}
            clientConfig:
              type: object
              properties:
                url: {type: string}
                caBundle: {type: string, format: byte}
                service: {type: object, required: [namespace, name], properties: {namespace: {type: string}, name: {type: string}, path: {type: string}, port: {type: integer}}}
            admissionReviewVersions: {$ref: "#/components/schemas/Strings"}
            conversionReviewVersions: {$ref: "#/components/schemas/Strings"}
            kinds: {type: array, items: {type: object, required: [version, kind], properties: {group: {type: string}, version: {type: string}, kind: {type: string}}}}
            operations: {$ref: "#/components/schemas/Strings"}
            toVersions: {$ref: "#/components/schemas/Strings"}
            rules: {type: array, items: {type: object, required: [operations, apiGroups, apiVersions, resources]}}
            namespaceSelector: {type: object}
            objectSelector: {type: object}
            matchConditions: {type: array, maxItems: 64, items: {type: object, required: [name, expression]}}
            matchPolicy: {type: string, enum: [Equivalent, Exact]}
            failurePolicy: {type: string, enum: [Fail, Ignore]}
            timeoutSeconds: {type: integer, minimum: 1, maximum: 30}
            reinvocationPolicy: {type: string, enum: [Never, IfNeeded]}
            sideEffects: {type: string, enum: [None, NoneOnDryRun]}
            order: {type: integer}
            mode: {$ref: "#/components/schemas/Mode"}
            reads: {$ref: "#/components/schemas/Strings"}
            writes: {$ref: "#/components/schemas/Strings"}
            isolate: {type: boolean}
    Story:
      type: object
      description: One API request, with its reviews from all entries, rounds, phases and replicas.
      required: [id, time, durationNanos, result, reviews]
      additionalProperties: false
      properties:
        id: {type: integer, description: That of its first review.}
        time: {type: string, format: date-time}
        durationNanos: {type: integer, description: From the arrival of the first review to the last answer.}
        traceID: {type: string}
        operation: {type: string}
        kind: {type: string, example: apps/v1 Deployment}
        resource: {type: string}
        namespace: {type: string}
        name: {type: string, description: "The generated name if a validator saw it, or else the generateName and a star."}
        owner: {type: string, example: ReplicaSet/web-5d9c7b6f4}
        user: {type: string}
        dryRun: {type: boolean}
        result: {$ref: "#/components/schemas/Result"}
        code: {type: integer}
        slow: {type: boolean, description: A review took 500 ms or more.}
        incomplete: {type: boolean, description: "Other reviews may belong to it. They cannot be told from another request's, are no longer kept, or are on a replica that did not answer."}
        reviews: {type: array, items: {$ref: "#/components/schemas/Decision"}, description: In the order in which the apiserver sent them.}
    Reach:
      type: object
      description: From when on the replicas that answered have kept everything.
      required: [all, notable]
      properties:
        all: {type: string, format: date-time}
        notable: {type: string, format: date-time, description: "For refused, failed and slow requests."}
    Replicas:
      type: array
      items: {type: object, required: [name], properties: {name: {type: string}, error: {type: string, description: Why it did not answer.}}}
    PluginFigures:
      type: object
      description: Calls that were discarded, or that only completed another entry's refusal, are not counted.
      required: [name, calls, changed, denied, wouldDeny, failed, p50Nanos, p99Nanos]
      additionalProperties: false
      properties:
        name: {type: string}
        calls: {type: integer}
        changed: {type: integer}
        denied: {type: integer, description: In Enforce mode.}
        wouldDeny: {type: integer, description: In Warn and Shadow mode.}
        failed: {type: integer, description: Under either failure policy.}
        p50Nanos: {type: integer}
        p99Nanos: {type: integer}
    Decision:
      type: object
      description: One review. It holds paths, never values.
      required: [id, time, durationNanos, overheadNanos, phase, result, calls]
      additionalProperties: false
      properties:
        id:
          type: integer
          description: Unique across replicas and restarts, and below 2^53. Within one process, ids rise with time.
        time: {type: string, format: date-time}
        durationNanos: {type: integer}
        overheadNanos: {type: integer, description: The time in which usher waited for no plugin.}
        traceID: {type: string}
        replica: {type: string}
        entry: {type: string, description: A short label for the entry. A bare path has none.}
        round: {type: integer, description: "In a story, 2 for a review of the second round."}
        phase: {$ref: "#/components/schemas/Type"}
        uid: {type: string}
        operation: {type: string}
        kind: {type: string, example: apps/v1 Deployment}
        resource: {type: string}
        namespace: {type: string}
        name: {type: string}
        owner: {type: string, description: "The object's controller, as in ReplicaSet/web-5d9c7b6f4."}
        user: {type: string}
        dryRun: {type: boolean}
        objects: {type: integer, description: Of a conversion.}
        desired: {type: string, description: Of a conversion.}
        result: {$ref: "#/components/schemas/Result"}
        code: {type: integer}
        error: {type: string, description: Why the review got to no plugin.}
        calls: {type: array, items: {$ref: "#/components/schemas/Call"}}
        notCalled: {type: array, items: {type: object, properties: {plugin: {type: string}, reason: {type: string}}}}
        unlisted: {type: integer, description: "Plugins for other resources, where there are too many to list."}
        overrides:
          type: array
          description: The PluginOverrides that applied to this review.
          items:
            type: object
            properties: {plugin: {type: string}, override: {type: string}, mode: {type: string}, expires: {type: string, format: date-time}}
    Call:
      type: object
      required: [plugin, mode, url, startNanos, durationNanos, outcome]
      additionalProperties: false
      properties:
        plugin: {type: string}
        mode: {$ref: "#/components/schemas/Mode"}
        url: {type: string}
        turn: {type: string, enum: [early, second, completing]}
        held: {type: boolean, description: An early call that one entry's review made for another entry.}
        startNanos: {type: integer, description: Negative for a held call that began before this review.}
        durationNanos: {type: integer}
        retries: {type: integer}
        outcome: {$ref: "#/components/schemas/Outcome"}
        code: {type: integer}
        cause: {type: string}
        detail: {type: string}
        message: {type: string, description: The plugin's words; never for a Secret or token.}
        warnings: {$ref: "#/components/schemas/Strings"}
        withheld: {type: string, description: "What is left out of the message and the warnings, and why."}
        changed: {$ref: "#/components/schemas/Strings"}
        changes: {type: array, items: {type: object, properties: {path: {type: string}, text: {type: string, example: added container mesh-proxy}}}}
        moreChanged: {type: integer}
        overwrote: {type: array, items: {type: object, properties: {plugin: {type: string}, path: {type: string}, text: {type: string}}}}
    Explanation:
      type: object
      required: [operation, kind, position, by, allowed, phases]
      additionalProperties: false
      properties:
        operation: {type: string, enum: [CREATE, UPDATE, DELETE]}
        kind: {type: string}
        namespace: {type: string}
        name: {type: string}
        position: {type: string, description: The object's file and line.}
        by: {type: string, enum: [apiserver, usher], description: "Whose verdict it is: a real dry run's, or that of the plugins alone."}
        allowed: {type: boolean}
        unchanged: {type: boolean, description: kubectl apply would send nothing.}
        notes: {type: array, items: {type: string}, description: What was not checked or cannot be told. Show it next to the verdict.}
        requestID: {type: integer, description: "In a cluster, the id of the dry run under /v1/requests."}
        notCalled:
          type: array
          description: In a cluster, the plugins for this kind that are in no review.
          items: {type: object, properties: {plugin: {type: string}, reason: {type: string}}}
        otherPlugins: {type: integer, description: How many plugins are for other kinds or operations.}
        status: {$ref: "#/components/schemas/Status"}
        warnings: {$ref: "#/components/schemas/Strings"}
        phases: {type: array, items: {$ref: "#/components/schemas/Decision"}}
        diffs:
          type: array
          description: Only without a cluster.
          items: {type: object, properties: {plugin: {type: string}, mode: {$ref: "#/components/schemas/Mode"}, changes: {type: array, items: {type: object}, description: A JSON patch.}}}
        object: {type: object, description: The final object.}
    Overview:
      type: object
      required: [replica, plugins, entries]
      properties:
        overrides:
          type: array
          items:
            type: object
            properties:
              name: {type: string}
              origin: {type: string}
              spec: {type: object}
              state: {type: string}
              message: {type: string}
              plugins: {type: array, nullable: true, items: {type: string}, description: Those that it matches.}
    Resource:
      type: object
      required: [version, kind, name]
      additionalProperties: false
      properties:
        group: {type: string}
        version: {type: string}
        kind: {type: string}
        name: {type: string, example: deployments}
        namespaced: {type: boolean}
    ScanPlan:
      type: object
      required: [plugins, targets]
      additionalProperties: false
      properties:
        plugins:
          type: array
          items: {type: object, properties: {name: {type: string}, type: {$ref: "#/components/schemas/Type"}, mode: {$ref: "#/components/schemas/Mode"}, revision: {type: string}}}
        targets:
          type: array
          items:
            type: object
            properties:
              resource: {$ref: "#/components/schemas/Resource"}
              create: {$ref: "#/components/schemas/Strings"}
              update: {$ref: "#/components/schemas/Strings"}
              again: {type: boolean, description: "An earlier target has the same objects, in another version or group."}
        notes: {type: array, items: {type: string}, description: What is left out on purpose.}
        gaps: {type: array, items: {type: string}, description: "What should be scanned, and cannot be."}
    ScanResults:
      type: object
      required: [done, revisions, judged, skipped, findings]
      additionalProperties: false
      properties:
        done: {type: integer, minimum: 1, description: "How many objects are done with, from the first on. Send the others again."}
        revisions: {type: object, additionalProperties: {type: string}, description: "By plugin. One that is missing no longer exists, and was not asked."}
        judged: {type: object, additionalProperties: {type: integer}, description: "By plugin, the objects that it matches and has answered for."}
        skipped: {type: object, additionalProperties: {type: integer}, description: "By plugin, the objects that only its matchConditions have kept from it."}
        findings:
          type: array
          items:
            type: object
            required: [object, plugin, verdict, operations, reason]
            additionalProperties: false
            properties:
              object: {type: integer, description: An index into the batch.}
              plugin: {type: string}
              verdict: {type: string, enum: [refused, changed, warned, notJudged]}
              operations: {$ref: "#/components/schemas/Strings"}
              reason: {type: string}
              cause: {type: string, description: Of notJudged.}
    Status:
      type: object
      description: A Kubernetes Status.
      properties:
        code: {type: integer}
        reason: {type: string}
        message: {type: string}
        details: {type: object, properties: {causes: {type: array, items: {type: object, properties: {field: {type: string}, message: {type: string}}}}}}
