// Package csharptest builds the C# SDK and runs its tests on .NET and on Mono, alone and against the real binary.
package csharptest
