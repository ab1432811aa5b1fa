using System;
using Culvert.Client;

namespace Culvert
{
    /// <summary>What a <see cref="PipeEvent"/> reports. Later versions may add kinds.</summary>
    public enum EventKind
    {
        /// <summary>Data from a member.</summary>
        Message,
        /// <summary>A member came. Those already in the pipe are reported first.</summary>
        Joined,
        /// <summary>A member went, after its last message.</summary>
        Left,
        /// <summary>A member has lost its connection. <see cref="Back"/> or <see cref="Left"/> follows.</summary>
        Away,
        /// <summary>A member has a connection again.</summary>
        Back,
        /// <summary>Reliable messages from a member were lost, or nobody can tell. With no such event, none was.</summary>
        Gap,
        /// <summary>The game server has muted or unmuted a member, who may be this one.</summary>
        Permissions,
        /// <summary>A member offers a stream. Accept it or refuse it, since its opener is waiting.</summary>
        Stream,
        /// <summary>The pipe is lost for now, and the library is getting it back.</summary>
        Reconnecting,
        /// <summary>The pipe is back. Changes to the roster, and the reliable messages that waited, follow.</summary>
        Rejoined,
        /// <summary>The relay is discarding this member's messages.</summary>
        Refused,
        /// <summary>The last event.</summary>
        Closed,
    }

    /// <summary>Takes an event, on the thread that called Poll.</summary>
    public delegate void PipeHandler(PipeEvent e);

    /// <summary>Something that happened in a pipe. It is valid until its handler returns.</summary>
    public readonly ref struct PipeEvent
    {
        private readonly Arrival arrival;

        internal PipeEvent(in Arrival arrival) => this.arrival = arrival;

        /// <summary>What happened.</summary>
        public EventKind Kind => arrival.Kind;

        /// <summary>The player concerned, as the relay verified it. It is empty for news of the pipe itself.</summary>
        public string From => arrival.From;

        /// <summary>A message's bytes, in a buffer that is reused: copy what you keep. Nobody has checked what they hold.</summary>
        public ReadOnlySpan<byte> Data => arrival.Data.Span;

        /// <summary>How a message came.</summary>
        public Delivery Delivery => arrival.Delivery;

        /// <summary>Counts the sender's unreliable messages, and apart from them its sequenced ones, from 1 on each of its connections.</summary>
        public ulong Sequence => arrival.Sequence;

        /// <summary>How many numbers this message skips. On video, that is a cue to ask for a keyframe.</summary>
        public ulong Missed => arrival.Missed;

        /// <summary>The offer, for <see cref="EventKind.Stream"/>.</summary>
        public PipeStream? Stream => arrival.Stream;

        /// <summary>The cause, for the kinds that have one.</summary>
        public CulvertException? Error => arrival.Error;
    }
}
