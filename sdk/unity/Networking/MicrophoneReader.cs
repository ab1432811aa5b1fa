using System;
using Culvert.Voice;

namespace Culvert.Networking
{
    /// <summary>Passes on what an engine records into a looping clip, and notices a microphone that gives nothing.</summary>
    public sealed class MicrophoneReader
    {
        // In seconds. A permission prompt, a refusal and an unplugged device all look alike: the position stands still.
        private const double Patience = 3;

        private readonly float[] chunk;
        private readonly int length, channels;
        private readonly Action<float[], int> read;
        private readonly VoiceSender sender;
        private int position;
        private double? movedAt;

        /// <summary>The clip has so many samples a channel. The function fills an array from an offset in it, and wraps round its end.</summary>
        public MicrophoneReader(VoiceSender sender, int length, int channels, Action<float[], int> read) =>
            (this.sender, this.length, this.channels, this.read, chunk) = (sender, length, channels, read, new float[240 * channels]);

        /// <summary>What to tell a player whose microphone does not work.</summary>
        public static CulvertException Unavailable() =>
            new(Reasons.MicrophoneUnavailable, "the microphone gives no sound: plug one in, and allow the game to use it in the system's privacy settings");

        /// <summary>Takes what has been recorded up to that position, and returns false once it has stood still for too long.</summary>
        public bool Update(double now, int recorded)
        {
            movedAt ??= now;
            for (int step = chunk.Length / channels; (recorded - position + length) % length >= step; position = (position + step) % length)
            {
                read(chunk, position);
                sender.Write(chunk, channels);
                movedAt = now;
            }
            return now - movedAt < Patience;
        }
    }
}
