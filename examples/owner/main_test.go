package main

func Example() {
	main()
	// Output:
	// the owner knows "the real bob" as "bob"
	// bob's ticket, used again: token_spent
	// the owner knows "the real carol" as "carol"
	// carol's ticket, used again: token_spent
	// an observer got "a frame" from alice
	// an observer got "a frame" from alice
}
