version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        # Each rule lists what some packages may import of their own family. docs/internals/architecture.md has the layers.
        server-outcome-telemetry:
          list-mode: lax
          files: ["**/server/internal/{outcome,httperror,telemetry,identity}/*.go", "!$test"]
          deny:
            - {pkg: github.com/schedd-project/schedd/server/internal/, desc: "it is not below this package"}
        server-listener-admission:
          list-mode: lax
          files: ["**/server/internal/{listener,admission,sequencer,datadir}/*.go", "!$test"]
          allow:
            - &outcome github.com/schedd-project/schedd/server/internal/outcome
            - github.com/schedd-project/schedd/server/internal/httperror
            - &telemetry github.com/schedd-project/schedd/server/internal/telemetry
            - &identity github.com/schedd-project/schedd/server/internal/identity
          deny:
            - {pkg: github.com/schedd-project/schedd/server/internal/, desc: "it is not below this package"}
        server-consensus:
          list-mode: lax
          files: ["**/server/internal/consensus/*.go", "!$test"]
          allow: [
            *outcome, *telemetry, *identity,
            &listener github.com/schedd-project/schedd/server/internal/listener,
            &datadir github.com/schedd-project/schedd/server/internal/datadir,
          ]
          deny:
            - {pkg: github.com/schedd-project/schedd/server/internal/, desc: "it is not below this package"}
        server-health-peers:
          list-mode: lax
          files: ["**/server/internal/{health,peers,router}/*.go", "!$test"]
          allow: [
            *outcome, *telemetry, *identity, *listener, *datadir,
            &admission github.com/schedd-project/schedd/server/internal/admission,
            &sequencer github.com/schedd-project/schedd/server/internal/sequencer,
            &consensus github.com/schedd-project/schedd/server/internal/consensus,
            &health github.com/schedd-project/schedd/server/internal/health,
            &peers github.com/schedd-project/schedd/server/internal/peers,
          ]
          deny:
            - {pkg: github.com/schedd-project/schedd/server/internal/, desc: "it is not below this package"}
        server-watch-backup:
          list-mode: lax
          files: ["**/server/internal/{watch,history,logs,backup,membership,repair,monitor,trust}/*.go", "!$test"]
          allow: [
            *outcome, *telemetry, *identity, *listener, *admission, *sequencer, *datadir, *consensus, *health, *peers,
            &router github.com/schedd-project/schedd/server/internal/router,
            &backup github.com/schedd-project/schedd/server/internal/backup,
            &repair github.com/schedd-project/schedd/server/internal/repair,
          ]
          deny:
            - {pkg: github.com/schedd-project/schedd/server/internal/, desc: "it is not below this package"}
        engine-meter-lease:
          list-mode: lax
          files: ["**/internal/engine/{meter,lease,view}/*.go", "!$test"]
          allow:
            - &meter github.com/schedd-project/schedd/internal/engine/meter
          deny:
            - {pkg: github.com/schedd-project/schedd/internal/engine/, desc: "it is not below this package"}
        engine-request-retry:
          list-mode: lax
          files: ["**/internal/engine/{request,retry,disrupt,search}/*.go", "!$test"]
          allow: [
            *meter,
            &view github.com/schedd-project/schedd/internal/engine/view,
            &request github.com/schedd-project/schedd/internal/engine/request,
            &disrupt github.com/schedd-project/schedd/internal/engine/disrupt,
          ]
          deny:
            - {pkg: github.com/schedd-project/schedd/internal/engine/, desc: "it is not below this package"}
        engine-reconcile:
          list-mode: lax
          files: ["**/internal/engine/reconcile/*.go", "!$test"]
          allow: [
            *meter, *view, *request, *disrupt,
            &lease github.com/schedd-project/schedd/internal/engine/lease,
            &search github.com/schedd-project/schedd/internal/engine/search,
          ]
          deny:
            - {pkg: github.com/schedd-project/schedd/internal/engine/, desc: "it is not below this package"}
        engine-query-write:
          list-mode: lax
          files: ["**/internal/engine/{query,write}/*.go", "!$test"]
          allow: [
            *meter, *view, *request, *lease, *disrupt, *search,
            &retry github.com/schedd-project/schedd/internal/engine/retry,
            &reconcile github.com/schedd-project/schedd/internal/engine/reconcile,
          ]
          deny:
            - {pkg: github.com/schedd-project/schedd/internal/engine/, desc: "it is not below this package"}
        cli-exit-object:
          list-mode: lax
          files: ["**/internal/cli/{exit,object,locate,output,flags,render,child}/*.go", "!$test"]
          allow:
            - &exit github.com/schedd-project/schedd/internal/cli/exit
            - &object github.com/schedd-project/schedd/internal/cli/object
            - &locate github.com/schedd-project/schedd/internal/cli/locate
            - &output github.com/schedd-project/schedd/internal/cli/output
          deny:
            - {pkg: github.com/schedd-project/schedd/internal/cli/, desc: "it is not below this package"}
        cli-session-lookup:
          list-mode: lax
          files: ["**/internal/cli/{session,lookup,hint,await,bulk}/*.go", "!$test"]
          allow: [
            *exit, *object, *locate, *output,
            &flags github.com/schedd-project/schedd/internal/cli/flags,
            &render github.com/schedd-project/schedd/internal/cli/render,
            &session github.com/schedd-project/schedd/internal/cli/session,
            &lookup github.com/schedd-project/schedd/internal/cli/lookup,
          ]
          deny:
            - {pkg: github.com/schedd-project/schedd/internal/cli/, desc: "it is not below this package"}
        cli-workload-inspect:
          list-mode: lax
          files: ["**/internal/cli/{workload,inspect,plan,admin}/*.go", "!$test"]
          allow: [
            *exit, *object, *locate, *output, *flags, *render, *session, *lookup,
            &child github.com/schedd-project/schedd/internal/cli/child,
            &hint github.com/schedd-project/schedd/internal/cli/hint,
            &await github.com/schedd-project/schedd/internal/cli/await,
            &bulk github.com/schedd-project/schedd/internal/cli/bulk,
          ]
          deny:
            - {pkg: github.com/schedd-project/schedd/internal/cli/, desc: "it is not below this package"}
        agent-work-output:
          list-mode: lax
          files: ["**/internal/agent/{work,output,cgroup}/*.go", "!$test"]
          deny:
            - {pkg: github.com/schedd-project/schedd/internal/agent/, desc: "it is not below this package"}
        agent-runners:
          list-mode: lax
          files: ["**/internal/agent/*/*.go", "!$test"]
          deny:
            - {pkg: github.com/schedd-project/schedd/client, desc: "the work goes on without the cluster"}

        # These keep a dependency where it belongs.
        engine-insides:
          list-mode: lax
          files: ["$all", "!**/internal/engine/**", "!$test"]
          deny:
            - {pkg: github.com/schedd-project/schedd/internal/engine/, desc: "only the engine imports its parts"}
        decisions:
          list-mode: lax
          files: ["**/internal/{engine,placement}/**", "!$test"]
          deny:
            - {pkg: os, desc: "a decision depends on nothing but the state and the request"}
            - {pkg: net, desc: "a decision depends on nothing but the state and the request"}
            - {pkg: math/rand, desc: "a decision depends on nothing but the state and the request"}
            - {pkg: google.golang.org/grpc, desc: "a decision depends on nothing but the state and the request"}
        placement:
          list-mode: lax
          files: ["**/internal/placement/**", "!$test"]
          deny:
            - {pkg: github.com/schedd-project/schedd/internal/engine, desc: "placement is below the engine"}
        raft:
          list-mode: lax
          files: ["$all", "!**/server/internal/{consensus,datadir}/*.go", "!**/raftfsm/*.go", "!**/store/logstore/*.go", "!$test"]
          deny:
            - {pkg: github.com/hashicorp/raft, desc: "use package consensus"}
        bbolt:
          list-mode: lax
          files: ["$all", "!**/store/**", "!**/integration/**", "!$test"]
          deny:
            - {pkg: go.etcd.io/bbolt, desc: "use package store"}
        transport:
          list-mode: lax
          files: ["**/server/internal/{admission,router,sequencer}/*.go", "!$test"]
          allow:
            - google.golang.org/grpc/codes
            - google.golang.org/grpc/status
          deny:
            - {pkg: google.golang.org/grpc, desc: "this works for any transport"}
  exclusions:
    generated: strict
    presets:
      - std-error-handling
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
