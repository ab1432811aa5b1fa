using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.IO;
using System.Linq;
using System.Runtime.InteropServices;
using System.Threading;
using System.Threading.Tasks;
using Culvert.Networking;
using Culvert.Tests.Scripted;
using Culvert.Voice;

namespace Culvert.Tests.Live
{
    /// <summary>These need libopus. Files hold bare 32-bit samples, mono at 48 kHz.</summary>
    internal static class Voices
    {
        /// <summary>Takes a ticket, a file to speak and a file for what it hears. It goes on until its input ends.</summary>
        public static async Task Chat(string[] args)
        {
            using var client = new CulvertClient();
            using var voice = new VoiceChat(await client.JoinAsync(Ticket.Parse(args[0])));
            Console.WriteLine("joined");
            float[] spoken = Load(args[1]), block = new float[480];
            using var heard = File.Create(args[2]);
            var (input, clock) = (Task.Run(Console.ReadLine), Stopwatch.StartNew());
            for (int at = 0; !input.IsCompleted; at += block.Length)
            {
                Thread.Sleep((int)Math.Max((at / 48) - clock.ElapsedMilliseconds, 0));
                voice.Microphone.Write(at + block.Length <= spoken.Length ? spoken.AsSpan(at, block.Length) : new float[block.Length]);
                client.Poll();
                voice.Mix(block);
                heard.Write(MemoryMarshal.AsBytes(block.AsSpan()));
                Console.Write(at == (spoken.Length / block.Length + 50) * block.Length ? "spoken\n" : "");
            }
        }

        /// <summary>On a fake clock, it speaks a file through a looping clip at 44.1 kHz and a link that loses a tenth, beside a hostile speaker.</summary>
        public static void ThroughLossAndGarbage(string[] args)
        {
            using var runner = new Runner().Play("after joining as a listed member", "relay MemberJoined 1 7 3 \"mallory\" 7 77 4 0 0", "event joined mallory");
            using var voice = new VoiceChat(runner.Pipe, inputRate: 44100);
            voice["mallory"].Volume = 0;
            float[] spoken = Load(args[0]).Concat(new float[48000]).ToArray(), clip = new float[44100], block = new float[480];
            var reader = new MicrophoneReader(voice.Microphone, clip.Length, 1, (chunk, offset) => Enumerable.Range(0, chunk.Length).ToList().ForEach(i => chunk[i] = clip[(offset + i) % clip.Length]));
            var (random, heard, sent) = (new Random(1), new List<float>(), new List<byte[]>());
            for (int tick = 0; tick < spoken.Length / 480; tick++)
            {
                Enumerable.Range(441 * tick, 441).ToList().ForEach(i => clip[i % clip.Length] = spoken[i * 160 / 147]);
                Check.That(reader.Update(tick / 100.0, 441 * (tick + 1) % clip.Length), "the microphone is taken for dead");
                foreach (byte[] frame in runner.Play("wait 10").TakeFrames())
                {
                    sent.Add(frame.SkipWhile((b, i) => i < 5 || b != 0).Skip(1).ToArray()); // after the level and the empty route
                    if (random.Next(10) > 0)
                    {
                        voice["bob"].Push(sent[^1]);
                    }
                }
                voice["mallory"].Push(Enumerable.Range(0, random.Next(400)).Select(i => (byte)(i == 0 ? 0xa0 + random.Next(4) : i < 4 ? 0 : random.Next(256))).ToArray());
                voice.Mix(block);
                heard.AddRange(block);
            }
            var stats = voice["bob"].Stats;
            Console.WriteLine($"of {sent.Count} frames, {stats.Decoded} were decoded, {stats.Repaired} repaired and {stats.Concealed} concealed");
            Check.That(stats.Repaired > stats.Concealed && heard.All(float.IsFinite) && voice["mallory"].Stats.Decoded > 0, "too little was repaired, or garbage got out");
            Check.That(sent[0][0] == 0xa1 && sent[^1][0] == 0xa2 && sent.Count < (spoken.Length / 960) - 30, "silence was sent, or speech is not marked");
            Check.That(!reader.Update(1000, 441 * (spoken.Length / 480) % clip.Length), "a dead microphone goes unnoticed");
            File.WriteAllBytes(args[1], MemoryMarshal.AsBytes(heard.ToArray().AsSpan()).ToArray());

            float loudest = 0;
            for (int tick = 0; tick < 100; tick++)
            {
                voice.Microphone.Write(Enumerable.Range(441 * tick, 441).Select(i => 10000 * (float)Math.Sin(i / 20.0)).ToArray());
                runner.Play("wait 10").TakeFrames().ToList().ForEach(frame => voice["bob"].Push(frame.SkipWhile((b, i) => i < 5 || b != 0).Skip(1).ToArray()));
                voice.Mix(block);
                loudest = tick < 50 ? 0 : Math.Max(loudest, block.Max());
            }
            Check.That(loudest > 0.1, "samples on the scale of 16 bits are not heard");
        }

        public static void WithoutLibopus() => Check.Fails(Reasons.OpusMissing, "libopus0", () => _ = new VoicePlayer());

        private static float[] Load(string path) => MemoryMarshal.Cast<byte, float>(File.ReadAllBytes(path)).ToArray();
    }
}
