#nullable enable
using System;
using System.Text;
using Culvert.Unity;
using UnityEngine;

namespace Culvert.Samples
{
    /// <summary>Put on the player prefab. The local player gets a text box, and what each other player last said is shown below it.</summary>
    public sealed class PipeChat : MonoBehaviour
    {
        private const int MaxLength = 200;

        private NetworkPipe pipe = null!;
        private string draft = "", heard = "";

        private void Awake()
        {
            pipe = GetComponent<NetworkPipe>();
            pipe.onDataReceived += OnData;
        }

        // Nobody has checked what another player sent, so only so much of it is shown.
        private void OnData(ulong sender, ReadOnlySpan<byte> data) =>
            heard = $"Player {sender}: {Encoding.UTF8.GetString(data.Slice(0, Math.Min(data.Length, 4 * MaxLength)))}";

        private void OnGUI()
        {
            if (!pipe.IsOwner)
            {
                GUI.skin.label.richText = false;
                GUI.Label(new Rect(10, 130 + (25 * (pipe.Owner.GetValueOrDefault() % 16)), 600, 25), heard);
                return;
            }
            draft = GUI.TextField(new Rect(10, 100, 300, 25), draft, MaxLength);
            if (GUI.Button(new Rect(320, 100, 120, 25), pipe.IsConnected ? "Send" : "Connecting...") && pipe.Broadcast(Encoding.UTF8.GetBytes(draft), Delivery.Reliable))
            {
                draft = "";
            }
        }
    }
}
