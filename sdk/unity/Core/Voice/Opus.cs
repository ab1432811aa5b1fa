using System;
using System.Runtime.InteropServices;

namespace Culvert.Voice
{
    /// <summary>
    /// libopus, for mono at 48 kHz. Its states may be moved, so they live in managed arrays, and nothing needs freeing.
    /// </summary>
    internal static class Opus
    {
        public const int SetBitrate = 4002, SetInBandRepair = 4012, SetLossPercent = 4014, SetSignal = 4024, SignalVoice = 3001;

        private const int ApplicationVoip = 2048;

        // Linux distributions install it only under its versioned name.
        private static readonly bool? IsVersioned = Loads(Plain.opus_decoder_get_size) ? false : Loads(Versioned.opus_decoder_get_size) ? true : null;

        private static bool UseVersioned => IsVersioned ?? throw new CulvertException(Reasons.OpusMissing,
            "libopus was not found: install libopus0 on Linux, or put opus.dll, libopus.dylib or libopus.so beside the game, or in Assets/Plugins in Unity");

        public static void Require() => _ = UseVersioned;

        public static long[] NewEncoder()
        {
            long[] state = new long[((UseVersioned ? Versioned.opus_encoder_get_size(1) : Plain.opus_encoder_get_size(1)) / sizeof(long)) + 1];
            Check(UseVersioned ? Versioned.opus_encoder_init(state, VoiceFrame.SampleRate, 1, ApplicationVoip) : Plain.opus_encoder_init(state, VoiceFrame.SampleRate, 1, ApplicationVoip));
            return state;
        }

        public static long[] NewDecoder()
        {
            long[] state = new long[((UseVersioned ? Versioned.opus_decoder_get_size(1) : Plain.opus_decoder_get_size(1)) / sizeof(long)) + 1];
            Check(UseVersioned ? Versioned.opus_decoder_init(state, VoiceFrame.SampleRate, 1) : Plain.opus_decoder_init(state, VoiceFrame.SampleRate, 1));
            return state;
        }

        // The function is variadic. Apple's arm64 reads such an argument from the stack, where the ninth goes, and all others read the third.
        public static void Set(long[] encoder, int request, nint value) => Check(UseVersioned
            ? Versioned.opus_encoder_ctl(encoder, request, value, 0, 0, 0, 0, 0, value)
            : Plain.opus_encoder_ctl(encoder, request, value, 0, 0, 0, 0, 0, value));

        /// <summary>Returns the packet's size.</summary>
        public static int Encode(long[] encoder, float[] pcm, byte[] packet) => Check(UseVersioned
            ? Versioned.opus_encode_float(encoder, pcm, pcm.Length, packet, packet.Length)
            : Plain.opus_encode_float(encoder, pcm, pcm.Length, packet, packet.Length));

        /// <summary>Gives exactly so many samples, or false. An empty packet asks for concealment.</summary>
        public static bool Decode(long[] decoder, ReadOnlySpan<byte> packet, float[] pcm, int samples, bool repair) => samples == (UseVersioned
            ? Versioned.opus_decode_float(decoder, ref MemoryMarshal.GetReference(packet), packet.Length, pcm, samples, repair ? 1 : 0)
            : Plain.opus_decode_float(decoder, ref MemoryMarshal.GetReference(packet), packet.Length, pcm, samples, repair ? 1 : 0));

        private static int Check(int result) => result >= 0 ? result : throw new InvalidOperationException($"libopus gave the error {result}.");

        private static bool Loads(Func<int, int> call)
        {
            try
            {
                return call(1) > 0;
            }
            catch (Exception e) when (e is TypeLoadException or BadImageFormatException)
            {
                return false;
            }
        }

        private static class Plain
        {
#if UNITY_IOS && !UNITY_EDITOR
            private const string Name = "__Internal";
#else
            private const string Name = "opus";
#endif

            [DllImport(Name, CallingConvention = CallingConvention.Cdecl)]
            public static extern int opus_encoder_get_size(int channels);

            [DllImport(Name, CallingConvention = CallingConvention.Cdecl)]
            public static extern int opus_decoder_get_size(int channels);

            [DllImport(Name, CallingConvention = CallingConvention.Cdecl)]
            public static extern int opus_encoder_init([In, Out] long[] state, int rate, int channels, int application);

            [DllImport(Name, CallingConvention = CallingConvention.Cdecl)]
            public static extern int opus_decoder_init([In, Out] long[] state, int rate, int channels);

            [DllImport(Name, CallingConvention = CallingConvention.Cdecl)]
            public static extern int opus_encoder_ctl([In, Out] long[] state, int request, nint value, nint x3, nint x4, nint x5, nint x6, nint x7, nint onStack);

            [DllImport(Name, CallingConvention = CallingConvention.Cdecl)]
            public static extern int opus_encode_float([In, Out] long[] state, float[] pcm, int samples, [Out] byte[] packet, int room);

            [DllImport(Name, CallingConvention = CallingConvention.Cdecl)]
            public static extern int opus_decode_float([In, Out] long[] state, ref byte packet, int size, [Out] float[] pcm, int samples, int repair);
        }

        private static class Versioned
        {
            private const string Name = "libopus.so.0";

            [DllImport(Name, CallingConvention = CallingConvention.Cdecl)]
            public static extern int opus_encoder_get_size(int channels);

            [DllImport(Name, CallingConvention = CallingConvention.Cdecl)]
            public static extern int opus_decoder_get_size(int channels);

            [DllImport(Name, CallingConvention = CallingConvention.Cdecl)]
            public static extern int opus_encoder_init([In, Out] long[] state, int rate, int channels, int application);

            [DllImport(Name, CallingConvention = CallingConvention.Cdecl)]
            public static extern int opus_decoder_init([In, Out] long[] state, int rate, int channels);

            [DllImport(Name, CallingConvention = CallingConvention.Cdecl)]
            public static extern int opus_encoder_ctl([In, Out] long[] state, int request, nint value, nint x3, nint x4, nint x5, nint x6, nint x7, nint onStack);

            [DllImport(Name, CallingConvention = CallingConvention.Cdecl)]
            public static extern int opus_encode_float([In, Out] long[] state, float[] pcm, int samples, [Out] byte[] packet, int room);

            [DllImport(Name, CallingConvention = CallingConvention.Cdecl)]
            public static extern int opus_decode_float([In, Out] long[] state, ref byte packet, int size, [Out] float[] pcm, int samples, int repair);
        }
    }
}
