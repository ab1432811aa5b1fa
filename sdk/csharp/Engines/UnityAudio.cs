using System;

// The members that the voice component uses, with the signatures of UnityCsReference 2021.3.
namespace UnityEngine
{
    public sealed class AudioClip : Object
    {
        public int samples { get; }

        public int channels { get; }

        public int frequency { get; }

        public static AudioClip Create(string name, int lengthSamples, int channels, int frequency, bool stream) => new();

        public bool GetData(float[] data, int offsetSamples) => true;

        public bool SetData(float[] data, int offsetSamples) => true;
    }

    public sealed class AudioSource : Component
    {
        public AudioClip clip { get; set; } = null!;

        public bool loop { get; set; }

        public void Play() { }

        public void Stop() { }
    }

    public static class AudioSettings
    {
        public static int outputSampleRate { get; }
    }

    public static class Microphone
    {
        public static string[] devices => Array.Empty<string>();

        public static AudioClip? Start(string? deviceName, bool loop, int lengthSec, int frequency) => null;

        public static void End(string? deviceName) { }

        public static int GetPosition(string? deviceName) => 0;

        public static void GetDeviceCaps(string? deviceName, out int minFreq, out int maxFreq) => minFreq = maxFreq = 0;
    }

    public static class Time
    {
        public static double realtimeSinceStartupAsDouble { get; }
    }
}
