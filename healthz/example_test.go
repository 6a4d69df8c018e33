package healthz_test

import (
	"context"
	"fmt"
	"time"

	"github.com/clusterreach/clusterreach/healthz"
	"github.com/clusterreach/clusterreach/probe/probetest"
)

func ExampleChecker_Check() {
	scheduler := probetest.NewTLS(nil) // with a certificate of its own, as the real one has
	defer scheduler.Close()
	c := healthz.Checker{Targets: []healthz.Target{{Component: healthz.Scheduler, Instance: "cp1", URL: scheduler.URL}}}
	report, _ := c.Check(context.Background())
	fmt.Print(report)
	// Output:
	// COMPONENT  INSTANCE  STATUS   EVIDENCE          MESSAGE
	// scheduler  cp1       healthy  unverified-probe  ok
}

func ExampleChecker_Wait() {
	scheduler := probetest.NewLate(100*time.Millisecond, nil)
	defer scheduler.Close()
	c := healthz.Checker{Targets: []healthz.Target{{Component: healthz.Scheduler, URL: scheduler.URL}}}
	report, err := c.Wait(context.Background(), healthz.Scheduler)
	fmt.Println(report.Status(), err)
	// Output: healthy <nil>
}

func ExampleFromFlags() {
	target, _ := healthz.FromFlags(healthz.Etcd, []string{"etcd", "--listen-client-urls", "https://[::]:2379"})
	fmt.Println(target.URL)
	// Output: https://[::1]:2379
}
