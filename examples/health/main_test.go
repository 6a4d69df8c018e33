package main

func Example() {
	main()
	// Output:
	// ComponentStatus: scheduler is Healthy=False
	// clusterreach: scheduler is Healthy=True
	// clusterreach: controller-manager is Healthy=True
	// clusterreach: etcd-0 is Healthy=True
}
