// Package unitytest checks the Unity package's files, which no editor is at hand to import, and writes their .meta files.
package unitytest
